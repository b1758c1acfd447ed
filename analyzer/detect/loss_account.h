#pragma once

#include "analyzer/detect/loss_advice.h"
#include "analyzer/detect/suspects.h"
#include "analyzer/localize/dossier.h"

namespace fabricscope::analyzer {

struct LossAccountOptions {
  SuspectOptions suspects;
  // Two faults next to one switch can pass for it, until the later one has lasted long enough to
  // be found.
  Duration confirm_switch_for = 5s;
  // At the edges of a black hole a few probes always get through.
  double black_hole_ratio = 0.95;
  // RDMA throughput collapses at about this much loss.
  double page_ratio = 0.01;
};

// "3 of 1,200 probes lost"
std::string lost_of(const Tally& tally);

// The shape that the contest found, which knows nothing of sizes or classes.
LossShape shape_of(const Dossier& dossier);

// Puts a fault into words and counts: its suspects, its evidence, and what is ruled out and why.
// `period` is how long its counts cover, if that is known.
Finding account_for(const Topology& topology, const Dossier& dossier, const LossShape& shape,
                    std::optional<Duration> period, const LossAccountOptions& options);

}  // namespace fabricscope::analyzer
