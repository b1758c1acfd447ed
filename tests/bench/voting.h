#pragma once

#include <vector>

#include "tests/bench/observations.h"
#include "tests/sim/fault.h"

namespace fabricscope::bench {

struct VotingSettings {
  // A link needs both this share of all votes, which is 007's threshold, and this many.
  double least_share = 0.01;
  double least_votes = 0;
  // A leg votes once for each loss, not just once. 007 does not, but it helps under bursts.
  bool by_losses = false;
};

// 007's voting (Arzani et al., NSDI 2018): each leg that lost a probe splits a vote among its
// links. The link with the most is named, its legs' votes are taken back, and so on.
std::vector<sim::Place> vote(const std::vector<Observation>& observations,
                             const VotingSettings& settings);

std::vector<VotingSettings> voting_grid();

}  // namespace fabricscope::bench
