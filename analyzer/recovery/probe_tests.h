#pragma once

#include "analyzer/recovery/situation.h"
#include "proto/journal.pb.h"

// What probes say of a component that an action has taken out of service, or put back.
namespace fabricscope::recovery {

// Remembers the flows that cross the suspect, before they are routed elsewhere.
void choose_witnesses(const Situation& situation, const Component& suspect, stored::Action& action);

// The loss ratio that its target is tested for: the incident's, within what a minute can show.
double tested_ratio(const stored::Action& action);

struct Testimony {
  Tally probes;
  // A few losses in a few probes are neither.
  bool lossy = false;
  bool clean = true;
};
// Of those flows, wherever they go now. If none is left, of others that pass nearby.
Testimony hear_witnesses(const Situation& situation, const stored::Action& action,
                         const Component& suspect, Interval interval);

struct Crossed {
  Tally probes;
  // For a third of the tested ratio against the whole of it. Negative is against the suspect.
  double nats = 0;
};
// A path is stale after a change of routing, so where paths are traced, only the legs that have
// been traced since `changed_at` count.
Crossed count_crossings(const Situation& situation, const stored::Action& action,
                        const Component& suspect, Time changed_at, Interval interval);

}  // namespace fabricscope::recovery
