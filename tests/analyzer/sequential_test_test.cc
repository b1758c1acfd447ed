#include "analyzer/localize/sequential_test.h"

#include <random>

#include "analyzer/localize/episode.h"
#include "analyzer/localize/live_losses.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using testing::kStart;

class Slots : public ::testing::Test {
 protected:
  static constexpr SequentialTest::Legs kLegs{.healthy_ratio = 1e-4, .background = 1e-5};

  void fill(size_t first, size_t end, int sent, double ratio) {
    for (size_t at = first; at < end; ++at) {
      series.slots[at] = {static_cast<double>(sent),
                          static_cast<double>(std::binomial_distribution(sent, ratio)(random))};
    }
  }

  std::mt19937_64 random{3};
  Series series{{kStart, kStart + 120s}};
  SequentialTest test{{.components = 1e6}, {}};
};

TEST_F(Slots, LossIsProvenAfterSevenSlotsHoweverHeavy) {
  fill(0, 100, 40, 0);
  fill(100, 110, 4000, 0.01);
  EXPECT_EQ(test.steady(series, 0, 105, kLegs), std::nullopt);
  EXPECT_EQ(test.steady(series, 0, 106, kLegs), 100U);
  fill(100, 110, 4000, 1);
  EXPECT_EQ(test.steady(series, 0, 105, kLegs), std::nullopt);
  EXPECT_EQ(test.recurring(series, 105, kLegs), std::nullopt);
}

TEST_F(Slots, ClumpsAreAFaultOnlyWhenTheyKeepComing) {
  fill(0, 240, 500, 0);
  for (const size_t at : {10, 130}) fill(at, at + 4, 500, 0.5);
  for (size_t last = 0; last < 240; ++last) {
    ASSERT_FALSE(test.steady(series, 0, last, kLegs) || test.recurring(series, last, kLegs))
        << last;
  }
  for (size_t at = 140; at < 240; at += 5) fill(at, at + 1, 500, 0.5);
  EXPECT_TRUE(test.recurring(series, 235, kLegs));
}

// With a threshold low enough to be reached, the promise can be counted.
TEST_F(Slots, FalseAlarmsAreNoCommonerThanPromisedEvenWhenProbesChaseTheLosses) {
  const SequentialTest lax({}, {.false_alarm_every = 60s, .clump_chance = 1e-9});
  SequentialTest::Legs legs = kLegs;
  legs.fewest_slots = 1;
  constexpr int kMinutes = 400;
  for (const double times_healthy : {1.0, 4.0}) {
    int alarms = 0;
    for (int minute = 0; minute < kMinutes; ++minute) {
      bool alarm = false;
      for (size_t at = 0; at < 120 && !alarm; ++at) {
        fill(at, at + 1, at > 0 && series.slots[at - 1].lost > 0 ? 20'000 : 500,
             times_healthy * kLegs.healthy_ratio);
        alarm = series.slots[at].lost > 0 && lax.steady(series, 0, at, legs);
      }
      alarms += alarm ? 1 : 0;
    }
    if (times_healthy == 1) {
      EXPECT_LT(alarms, kMinutes / 4);
    } else {
      EXPECT_GT(alarms, kMinutes * 9 / 10);
    }
  }
}

TEST_F(Slots, AFaintAlternativeNeedsLessWhereFewProbesCouldStartIt) {
  fill(0, 240, 1000, 0);
  const SequentialTest sparse({.components = 1e6, .probes_per_slot = 1}, {});
  const auto losses_needed = [&](const SequentialTest& by) {
    Series faint = series;
    for (size_t lost = 1; lost < 120; ++lost) {
      faint.slots[2 * lost].lost = 1;
      if (by.steady(faint, 0, 2 * lost, {.healthy_ratio = 1e-5, .background = 1e-6})) return lost;
    }
    return size_t{120};
  };
  EXPECT_LT(losses_needed(sparse), losses_needed(test));
  EXPECT_LT(losses_needed(test), 30U);
}

TEST_F(Slots, AClumpStandsOutButMoreProbesOrLateDeliveriesDoNot) {
  fill(0, 100, 500, 0.002);
  fill(20, 24, 20'000, 0.002);
  series.slots[99] = {2, 2};
  EXPECT_EQ(outstanding_clump(series, 0, 99), std::nullopt);
  fill(60, 63, 500, 0.2);
  EXPECT_EQ(outstanding_clump(series, 0, 99), (std::pair<size_t, size_t>(60, 62)));
}

TEST(Stretches, AHoleThatEnclosesAnotherReplacesIt) {
  Stretch stretch{{kStart, kStart + 60s}};
  for (const Interval hole : {Interval{kStart + 1s, kStart + 2s},
                              {kStart + 9s, kStart + 10s},
                              {kStart + 8s, kStart + 11s}}) {
    stretch.add_hole(hole);
  }
  EXPECT_EQ(stretch.holes,
            (std::vector<Interval>{{kStart + 1s, kStart + 2s}, {kStart + 8s, kStart + 11s}}));
}

TEST_F(Slots, AnEpisodeIsTheLatestStretchAtOneRatio) {
  fill(0, 241, 500, 1e-5);
  EXPECT_FALSE(latest_episode(series, 1e-4));
  fill(50, 100, 500, 1);
  fill(100, 180, 500, 0.05);
  const Episode episode = latest_episode(series, 1e-4).value_or(Episode());
  EXPECT_EQ(std::tuple(episode.first, episode.steady_from, episode.last_loss, episode.last),
            std::tuple(50, 100, 179, 179));
}

}  // namespace
}  // namespace fabricscope::analyzer
