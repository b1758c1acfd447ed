#include "analyzer/hashing/fair_share.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "analyzer/localize/distributions.h"

namespace fabricscope::analyzer {
namespace {

double log_binomial(double count, double all, double share) {
  return log_factorial(all) - log_factorial(count) - log_factorial(all - count) +
         count * std::log(share) + (all - count) * std::log1p(-share);
}

uint32_t fewest_by_chance(uint32_t flows, double share, double tail) {
  const double all = flows;
  // What lies ten deviations below the mean is too rare to add anything.
  auto count = static_cast<uint32_t>(
      std::max(0.0, all * share - 10 * std::sqrt(all * share * (1 - share)) - 30));
  double log_chance = log_binomial(count, all, share);
  for (double below = 0; count < flows; ++count) {
    below += std::exp(log_chance);
    if (below > tail) break;
    log_chance += std::log((all - count) / (count + 1) * share / (1 - share));
  }
  return count;
}

}  // namespace

FlowRange chance_range(uint32_t flows, double share, double tail) {
  if (share <= 0) return {0, 0};
  if (share >= 1) return {flows, flows};
  return {fewest_by_chance(flows, share, tail), flows - fewest_by_chance(flows, 1 - share, tail)};
}

std::vector<FlowRange> fair_ranges(uint32_t flows, std::span<const double> by_speed, double tail) {
  const double equal = 1 / static_cast<double>(by_speed.size());
  const FlowRange alike = chance_range(flows, equal, tail);
  std::vector<FlowRange> ranges;
  ranges.reserve(by_speed.size());
  for (const double share : by_speed) {
    const FlowRange own = std::abs(share - equal) < 1e-9 ? alike : chance_range(flows, share, tail);
    ranges.push_back({std::min(own.fewest, alike.fewest), std::max(own.most, alike.most)});
  }
  return ranges;
}

double chance_of_at_least(uint32_t some, uint32_t flows, double share) {
  double chance = 0;
  for (uint32_t count = some; count <= flows; ++count)
    chance += std::exp(log_binomial(count, flows, share));
  return std::min(chance, 1.0);
}

// Pearson's statistic is the flows times this distance, and its mean is one less than the links.
double equal_flows_for(std::span<const double> shares, std::span<const double> by_speed) {
  const auto links = static_cast<double>(shares.size());
  double from_equal = 0;
  double from_weighted = 0;
  for (size_t at = 0; at < shares.size(); ++at) {
    from_equal += std::pow(shares[at] - 1 / links, 2) * links;
    from_weighted += std::pow(shares[at] - by_speed[at], 2) / by_speed[at];
  }
  const double distance = std::min(from_equal, from_weighted);
  return distance > 0 ? (links - 1) / distance : std::numeric_limits<double>::infinity();
}

}  // namespace fabricscope::analyzer
