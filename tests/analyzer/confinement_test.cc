#include "analyzer/hashing/confinement.h"

#include <cmath>

#include <gtest/gtest.h>

namespace fabricscope::analyzer {
namespace {

double ways_to_choose(uint32_t of, uint32_t some) {
  return std::tgamma(of + 1) / std::tgamma(some + 1) / std::tgamma(of - some + 1);
}

TEST(Confinement, IsTheHypergeometricTailSharedAmongTheSubsets) {
  EXPECT_NEAR(evidence_of_confinement({10, 0}, {10, 10}, 1), std::log(ways_to_choose(20, 10) / 2),
              1e-9);
  EXPECT_LT(evidence_of_confinement({10, 0}, {10, 10}, 1.5),
            evidence_of_confinement({10, 0}, {10, 10}, 1));
}

TEST(Confinement, HasAMeanOfAtMostOneWhateverTheWeights) {
  constexpr uint32_t kDrawn = 6;
  for (const LinkCounts& all : {LinkCounts{8, 8, 8}, LinkCounts{40, 3, 1}, LinkCounts{6, 6, 30}}) {
    double mean = 0;
    for (uint32_t a = 0; a <= std::min(kDrawn, all[0]); ++a) {
      for (uint32_t b = 0; b <= std::min(kDrawn - a, all[1]); ++b) {
        const uint32_t c = kDrawn - a - b;
        if (c > all[2]) continue;
        const double chance = ways_to_choose(all[0], a) * ways_to_choose(all[1], b) *
                              ways_to_choose(all[2], c) /
                              ways_to_choose(all[0] + all[1] + all[2], kDrawn);
        mean += chance * std::exp(evidence_of_confinement({a, b, c}, all, 1));
      }
    }
    EXPECT_LE(mean, 1);
    EXPECT_GT(mean, 0);
  }
}

TEST(Confinement, IsNotShownByALinkThatNoLegTakesOrByFewLegs) {
  EXPECT_EQ(evidence_of_confinement({50, 0}, {200, 0}, 1), 0);
  EXPECT_LT(evidence_of_confinement({2, 0}, {100, 100}, 1), 1);
  EXPECT_EQ(evidence_of_confinement({50, 1}, {100, 100}, 1), kNotConfined);
}

TEST(Confinement, StarvationAllowsForTheLightestWeight) {
  EXPECT_NEAR(evidence_of_starvation(30, 1, 2, 4), -std::log(2 * std::pow(0.8, 30)), 1e-9);
  EXPECT_EQ(evidence_of_starvation(1000, 7, 8, 4), kNotConfined);
}

TEST(Confinement, PoolsWeakPartsAndKeepsOneStrongPartAmongSoundOnes) {
  EXPECT_GT(pooled_evidence(std::vector<double>(10, 3)), 25);
  std::vector<double> parts(60, kNotConfined);
  EXPECT_LT(pooled_evidence(parts), 0);
  parts.push_back(40);
  EXPECT_GT(pooled_evidence(parts), 30);
}

}  // namespace
}  // namespace fabricscope::analyzer
