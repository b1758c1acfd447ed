#pragma once

#include "analyzer/localize/dossier.h"
#include "analyzer/localize/live_losses.h"
#include "analyzer/localize/sequential_test.h"

namespace fabricscope::analyzer {

struct ProofOptions {
  SequentialOptions test;
  // Healthy legs lose at most the background on each link, and this many times more on the suspect.
  double suspect_allowance = 4;
  // When this share of the losses came with raised round trips, a queue overflowed. That passes by
  // itself as a rule, and may do so twice in a row, so it must show in this many half seconds.
  double queued_share = 0.4;
  uint32_t fewest_slots_behind_a_queue = 20;
};

struct LocatedFault : Dossier {
  Interval counted;  // what its witnesses' counts cover
  Interval seen;     // from its first loss to its last
  bool behind_a_queue = false;
};

// Decides whether the winner of a contest is faulty at all.
class Proof {
 public:
  Proof(const Evidence& evidence, const LiveLosses& losses, const ProofOptions& options);

  // `series` is that of the winner's pool. The loss must be proven in the stretch that the contest
  // placed it by. If it is, the fault is given its times, and witnesses that cover those.
  bool proves(LocatedFault& winner, Series series, const Stretch& placed_by) const;

  // The two legs of a flow are one witness, and so are two flows with one 5-tuple.
  bool has_two_witnesses(std::span<const LegId> lossy) const;

 private:
  bool each_direction_lasts(const Dossier& winner, const Stretch& stretch) const;
  bool is_behind_a_queue(std::span<const LegId> legs, const Series& series) const;
  void recount(LocatedFault& fault, double pooled_ratio) const;

  const Evidence& evidence_;
  const LiveLosses& losses_;
  const ProofOptions& options_;
  SequentialTest test_;
};

}  // namespace fabricscope::analyzer
