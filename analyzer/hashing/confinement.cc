#include "analyzer/hashing/confinement.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "analyzer/localize/distributions.h"

namespace fabricscope::analyzer {
namespace {

// The links were picked after the fact, so the evidence is shared among all proper subsets.
double log_share_of_subset(double used, double links) {
  const double subsets = log_factorial(links) - log_factorial(used) - log_factorial(links - used);
  return -subsets - std::log(used * (used + 1) * (1 - 1 / links));
}

}  // namespace

uint32_t links_in_use(const LinkCounts& counts) {
  return static_cast<uint32_t>(
      std::count_if(counts.begin(), counts.end(), [](uint32_t it) { return it > 0; }));
}

double evidence_of_confinement(const LinkCounts& some, const LinkCounts& all, double bias) {
  uint32_t legs = 0;
  double inside = 0;
  double outside = 0;
  for (size_t link = 0; link < all.size(); ++link) {
    legs += some[link];
    (some[link] > 0 ? inside : outside) += all[link];
  }
  const uint32_t used = links_in_use(some);
  const uint32_t links = links_in_use(all);
  if (legs == 0 || links < 2 || legs == inside + outside) return 0;
  if (used > kWidestConfinement * links) return kNotConfined;
  // Draws from an urn without replacement: hypergeometric when there is no bias.
  double evidence = log_share_of_subset(used, links);
  for (uint32_t drawn = 0; drawn < legs; ++drawn)
    evidence += std::log1p(outside / (bias * (inside - drawn)));
  return evidence;
}

double evidence_of_starvation(uint32_t legs, uint32_t used, uint32_t live, double weight_ratio) {
  if (legs == 0 || live < 2) return 0;
  if (used > kWidestConfinement * live) return kNotConfined;
  return log_share_of_subset(used, live) + legs * std::log1p((live - used) / (weight_ratio * used));
}

double pooled_evidence(std::span<const double> parts) {
  constexpr std::array kSharesAtFault = {0.02, 0.3, 0.95};
  double mixture = kNotConfined;
  for (const double share : kSharesAtFault) {
    const double sound = std::log1p(-share);
    const double faulty = std::log(share);
    double product = 0;
    for (const double part : parts) product += log_add(sound, faulty + part);
    mixture = log_add(mixture, product);
  }
  return mixture - std::log(kSharesAtFault.size());
}

bool is_spread(uint32_t legs, uint32_t used, uint32_t live) {
  return used > kWidestConfinement * live * (1 - std::pow(1 - 1.0 / live, legs));
}

}  // namespace fabricscope::analyzer
