#include "tests/bench/voting.h"

#include <algorithm>

namespace fabricscope::bench {

std::vector<sim::Place> vote(const std::vector<Observation>& observations,
                             const VotingSettings& settings) {
  std::map<LinkId, double> votes;
  const auto cast = [&](const Observation& leg, double sign) {
    const double weight = sign * (settings.by_losses ? leg.lost : 1);
    for (const LinkShare& it : leg.paths.links) {
      votes[it.link] += weight * it.share / leg.paths.length();
    }
    return weight;
  };
  std::vector<const Observation*> voters;
  double total = 0;
  for (const Observation& leg : observations) {
    if (leg.lost == 0 || leg.paths.links.empty()) continue;
    voters.push_back(&leg);
    total += cast(leg, 1);
  }

  std::vector<sim::Place> named;
  while (!voters.empty()) {
    const auto best =
        std::max_element(votes.begin(), votes.end(),
                         [](const auto& a, const auto& b) { return a.second < b.second; });
    if (best->second < std::max(settings.least_votes, settings.least_share * total)) break;
    const LinkId link = best->first;
    named.push_back(sim::Place::link(link));
    std::erase_if(voters, [&](const Observation* leg) {
      if (leg->paths.share(link) == 0) return false;
      cast(*leg, -1);
      return true;
    });
  }
  return named;
}

std::vector<VotingSettings> voting_grid() {
  std::vector<VotingSettings> grid;
  for (const bool by_losses : {false, true}) {
    for (const double share : {0.001, 0.003, 0.01, 0.03, 0.1}) {
      for (const double votes : {0.0, 0.4, 0.7, 1.1, 2.0, 4.0, 8.0, 16.0, 64.0}) {
        grid.push_back({share, votes, by_losses});
      }
    }
  }
  return grid;
}

}  // namespace fabricscope::bench
