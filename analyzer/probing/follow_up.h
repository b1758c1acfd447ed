#pragma once

#include <span>

#include "analyzer/probing/suspicion.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

struct FollowUpOptions {
  // Losses a second to aim for across a suspect: while it is unsettled, and once it is an incident
  // that is only being watched for a change or a recovery.
  double losses_to_settle = 12;
  double losses_to_watch = 0.4;
  // Probes a second across one suspect.
  uint32_t fewest_to_settle = 1200;
  uint32_t most_to_settle = 16'000;
  // A fault so faint that watching takes more than the first gets the second, until it seems to be
  // over, and then up to the third.
  uint32_t most_to_watch = 1000;
  uint32_t fewest_to_watch = 100;
  uint32_t most_to_clear = 4000;
  // Other flows across a lead are probed as well: a little while it is losing several probes a
  // round, which a passing clump does too, and in earnest from this many rounds. They then aim for
  // this many more losses a second with each.
  uint32_t probes_while_losing = 600;
  uint32_t rounds_to_spread = 3;
  double harder_with_each = 0.7;
  size_t suspects_separated = 4;
  // A single loss that a few thousand probes have not repeated is most likely a stray. Such leads
  // are followed only while bursts add less than this share to the routine probes.
  double least_promise = 40;
  double share_for_strays = 0.1;
  // Suspects that have not come apart in this long never will.
  Duration separate_for = 60s;
  // Loss that keeps coming and stays unexplained is on a few flows. More flows are asked for across
  // its links, and after the second count it gets bursts on one tick in ten.
  uint32_t sightings_to_widen = 8;
  uint32_t sightings_to_tire = 60;
};

// Something that has just been put back into service. It gets fresh flows, since no path shows it
// until one is traced there, and so many probes a second.
struct Comeback {
  std::string type;
  std::string name;
  uint32_t probes = 0;
};

// Decides, each tick, which flows get bursts. In order: the suspects of faults that are not yet
// settled, open incidents, comebacks, operators' checks, and then the leads, most promising first.
// A lead's lossy flow is probed again to see if the loss is real; if it is, other flows across each
// of its links are, to see where.
class FollowUp {
 public:
  explicit FollowUp(FollowUpOptions options = {}) : options_(options) {}

  // `checked` holds the flows of each check that is running.
  wire::ProbeRequest plan(const Evidence& evidence, double background,
                          std::span<const stored::Tracked> tracked,
                          std::span<const std::vector<FlowSlot>> checked,
                          std::span<const Comeback> comebacks);

 private:
  FollowUpOptions options_;
  Suspicion suspicion_;
  uint64_t generation_ = 0;
};

}  // namespace fabricscope::analyzer
