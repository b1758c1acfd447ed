// Telling packet spraying from routes that merely change.
#include "tests/support/log_reader.h"

namespace fabricscope::testing {
namespace {

size_t exact_across_the_spines(const Cluster& cluster) {
  size_t legs = 0;
  for (const collector::Planned* planned : cluster.collector().planner().flows().list()) {
    for (const Leg& leg : planned->flow.legs)
      legs += planned->switches > 1 && leg.traced().exact() ? 1 : 0;
  }
  return legs;
}

class Spraying : public ::testing::TestWithParam<Clos> {
 protected:
  Cluster cluster{{.clos = GetParam(), .follow_up = false}};
};

INSTANTIATE_TEST_SUITE_P(Fabrics, Spraying,
                         ::testing::Values(Clos(), Clos{.rails = 1, .cables = 1}),
                         [](const auto& it) { return it.param.rails == 1 ? "TwoWays" : "Wide"; });

TEST_P(Spraying, IsFoundAtTheStartAndThenTracingRests) {
  cluster.network.spraying = true;
  cluster.run_for(25s);
  ASSERT_TRUE(cluster.collector().sprayed());

  const LogReader log(cluster);
  cluster.network.replies_from.clear();
  cluster.run_for(2min);
  EXPECT_EQ(log.sprayed_ticks(), 120U);
  EXPECT_EQ(exact_across_the_spines(cluster), 0U);
  EXPECT_LE(log.plans(), 4 * 20U);
  EXPECT_FALSE(log.paths().empty()) << "the flows that rotate in get their sets";
  for (const wire::PathRecord& path : log.paths()) {
    EXPECT_THAT(path.hops(), ::testing::Each(kSilentHop));
  }
  for (const collector::Planned* planned : cluster.collector().planner().flows().list()) {
    EXPECT_FALSE(planned->flow.legs[0].traced().empty());
  }
}

TEST_P(Spraying, IsFollowedAsItBeginsAndEndsAcrossARestart) {
  cluster.run_for(2min);
  const size_t exact = exact_across_the_spines(cluster);
  cluster.network.spraying = true;
  cluster.run_for(1min);
  EXPECT_EQ(exact_across_the_spines(cluster), 0U);

  const LogReader log(cluster);
  cluster.kill_collector();
  cluster.start_collector();
  cluster.run_for(10s);
  EXPECT_EQ(log.sprayed_ticks(), 11U);

  cluster.network.spraying = false;
  cluster.run_for(2min);
  EXPECT_FALSE(cluster.collector().sprayed());
  EXPECT_GE(exact_across_the_spines(cluster), exact * 9 / 10);
}

TEST_P(Spraying, IsNotARerouteOfEveryFlow) {
  cluster.run_for(2min);
  const LogReader log(cluster);
  for (int reroute = 0; reroute < 3; ++reroute) {
    ++cluster.network.hash_seed;
    cluster.run_for(25s);
  }
  EXPECT_GT(log.paths().size(), 100U);
  EXPECT_EQ(log.sprayed_ticks(), 0U);
}

TEST_P(Spraying, IsNotAFlappingCable) {
  cluster.run_for(2min);
  const LogReader log(cluster);
  const LinkId link = link_from(cluster.topology, "leaf-0:swp49");
  for (int flap = 0; flap < 50; ++flap) {
    cluster.network.drained = {link};
    cluster.run_for(1300ms);
    cluster.network.drained.clear();
    cluster.run_for(1100ms);
  }
  EXPECT_GT(log.paths().size(), 100U);
  EXPECT_EQ(log.sprayed_ticks(), 0U);
}

}  // namespace
}  // namespace fabricscope::testing
