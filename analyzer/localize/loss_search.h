#pragma once

#include <vector>

#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/localizer.h"

namespace fabricscope::analyzer {

// One direction of one flow, as a source of evidence.
struct Witness {
  const FlowHistory* flow;
  Direction direction;
  const PathSet* paths;

  Tally tally(Interval interval, std::optional<uint32_t> size_class = {}) const {
    return flow->tally(direction, interval, size_class);
  }
};

std::vector<Witness> witnesses_of(const Evidence& evidence);

struct LossSearchOptions {
  LocalizerOptions localizer;
  // Loss that is over sooner is a burst, as when a queue overflows or routing converges.
  Duration shortest_fault = 3s;
  // So many bursts in a window are overlooked. More are taken together, as a fault that comes and
  // goes.
  int bursts_overlooked = 2;
  // Below this a candidate is not a suspect.
  double least_confidence = 0.005;
};

// A fault, and when its loss was seen.
struct LocatedFault {
  std::vector<Candidate> candidates;
  Interval episode;  // its counts are taken over this
  Interval seen;     // from its first loss to its last

  const Component& likeliest() const { return candidates.front().component; }
};

// Finds the faults in the window. Probes that got through before a fault began say nothing in its
// defence, so each fault is judged over its own episode: the hottest episode is explained, its
// losses are set aside, and the search goes on with what is left.
std::vector<LocatedFault> search_losses(const Evidence& evidence, const LossSearchOptions& options);

}  // namespace fabricscope::analyzer
