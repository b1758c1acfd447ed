#include "analyzer/plan/assignment.h"

#include <algorithm>
#include <limits>

#include <gmock/gmock.h>

#include "tests/plan/rivals.h"
#include "tests/sim/fabrics.h"

namespace fabricscope::testing {
namespace {

using sim::Shape;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr uint64_t kGigabyte = 1'000'000'000;
constexpr double kGigabyteSeconds = 0.02;  // at 400 Gb/s

// Four leaves of four hosts, and four spines. A leaf's swp5 leads to spine-0.
constexpr sim::Fabric kSmallClos{.shape = Shape::kTwoTier, .nics = 16, .nics_per_host = 1};

struct PlannedFabric {
  explicit PlannedFabric(const sim::Fabric& fabric = kSmallClos) : topology(sim::build(fabric)) {}

  LinkId link(const char* port) const { return link_from(topology.port_named(port).value()); }
  JobFlow flow(size_t from, size_t to, uint64_t bytes = kGigabyte) const {
    return {topology.nics()[from], topology.nics()[to], bytes};
  }
  JobFlows random_flows(sim::Dice& dice, size_t count) const {
    JobFlows flows;
    while (flows.size() < count) {
      const JobFlow next =
          flow(dice.below(topology.nics().size()), dice.below(topology.nics().size()));
      if (routes.switches_between(next.from, next.to) > 1U) flows.push_back(next);
    }
    return flows;
  }
  LinkId random_fabric_link(sim::Dice& dice) const {
    const auto first = static_cast<uint32_t>(2 * topology.nics().size());
    return LinkId{first + dice.below(topology.link_count() - first)};
  }

  // Also checks that the paths are allowed, and that the peak is the one reported.
  PathAssignment plan(const JobFlows& flows, const FabricConditions& conditions = {},
                      const AssignmentOptions& options = {}) const {
    PathAssignment made = assign_paths(routes, flows, conditions, options).value();
    for (size_t at = 0; at < flows.size(); ++at) {
      const JobFlow& it = flows[at];
      const FlowPaths allowed =
          it.candidates.empty() ? every_path(routes, it.from, it.to, conditions) : it.candidates;
      EXPECT_GT(std::ranges::count(allowed, made.paths[at]), 0) << "flow " << at;
    }
    EXPECT_NEAR(made.after.peak_seconds, busiest_seconds(topology, flows, made.paths, conditions),
                1e-12);
    EXPECT_FALSE(is_lighter(made.after.peak_seconds, made.bound_seconds));
    return made;
  }
  std::string refusal(const JobFlows& flows, const FabricConditions& conditions = {}) const {
    const auto made = assign_paths(routes, flows, conditions);
    return made ? "" : made.error().message;
  }
  template <class Traffic>
  std::string traffic_refusal(const Traffic& traffic) const {
    const auto flows = flows_of(routes, traffic);
    return flows ? "" : flows.error().message;
  }
  std::string name(const JobFlow& it) const {
    return topology.port_name(it.from) + ">" + topology.port_name(it.to);
  }

  double least_peak_by_brute_force(const JobFlows& flows,
                                   const FabricConditions& conditions) const {
    std::vector<FlowPaths> choices;
    size_t plans = 1;
    for (const JobFlow& it : flows) {
      plans *= choices.emplace_back(every_path(routes, it.from, it.to, conditions)).size();
    }
    double least = std::numeric_limits<double>::infinity();
    for (size_t number = 0; number < plans; ++number) {
      FlowPaths paths;
      size_t digits = number;
      for (const FlowPaths& own : choices) {
        paths.push_back(own[digits % own.size()]);
        digits /= own.size();
      }
      least = std::min(least, busiest_seconds(topology, flows, paths, conditions));
    }
    return least;
  }

  Topology topology;
  Routes routes{topology};
};

TEST(PlanTraffic, ARingRunsOnEachRailInTheOrderOfTheHosts) {
  const PlannedFabric fabric({.nics = 16, .nics_per_host = 2});
  const JobFlows flows =
      flows_of(fabric.routes,
               {.hosts = {"gpu-03", "GPU-01", "gpu-08"}, .bytes = 600, .queue_pairs = 2})
          .value();
  ASSERT_EQ(flows.size(), 12U);
  EXPECT_EQ(fabric.name(flows[0]), "gpu-03:eth0>gpu-01:eth0");
  EXPECT_EQ(fabric.name(flows[11]), "gpu-08:eth1>gpu-03:eth1");
  EXPECT_EQ(flows[11].queue_pair, 1U);
  EXPECT_EQ(flows[11].bytes, 400U);
}

TEST(PlanTraffic, AllToAllCrossesRailsUnlessItIsKeptToThem) {
  const PlannedFabric fabric({.nics = 16, .nics_per_host = 2});
  CollectiveTraffic traffic{TrafficPattern::kAllToAll, {"gpu-01", "gpu-02", "gpu-03"}, {}, 600};
  JobFlows flows = flows_of(fabric.routes, traffic).value();
  ASSERT_EQ(flows.size(), 24U);
  EXPECT_EQ(fabric.name(flows[1]), "gpu-01:eth0>gpu-02:eth1");
  EXPECT_EQ(flows[1].bytes, 100U);
  traffic.pattern = TrafficPattern::kRailAllToAll;
  traffic.nics = {"eth1"};
  flows = flows_of(fabric.routes, traffic).value();
  ASSERT_EQ(flows.size(), 6U);
  EXPECT_EQ(fabric.name(flows[1]), "gpu-01:eth1>gpu-03:eth1");
  EXPECT_EQ(flows[1].bytes, 200U);
}

TEST(PlanTraffic, ACollectiveIsRefusedWithTheReason) {
  const PlannedFabric fabric({.shape = Shape::kRailOnly, .nics = 16, .nics_per_host = 2});
  const auto why = [&](const CollectiveTraffic& traffic) {
    return fabric.traffic_refusal(traffic);
  };
  const std::vector<std::string> two = {"gpu-01", "gpu-02"};
  EXPECT_EQ(why({.hosts = two}), "");
  EXPECT_THAT(why({.hosts = {"gpu-01", "gpu-99"}}), HasSubstr("no host named 'gpu-99'"));
  EXPECT_THAT(why({.hosts = {"gpu-01", "leaf-0"}}), HasSubstr("leaf-0 is a switch"));
  EXPECT_THAT(why({.hosts = {"gpu-01", "gpu-01"}}), HasSubstr("listed twice"));
  EXPECT_THAT(why({.hosts = {"gpu-01"}}), HasSubstr("at least two hosts"));
  EXPECT_THAT(why({.hosts = two, .nics = {"eth7"}}), HasSubstr("no cabled NIC named 'eth7'"));
  EXPECT_THAT(why({.hosts = two, .bytes = 0}), HasSubstr("a size must be from 1"));
  EXPECT_THAT(why({.hosts = two, .queue_pairs = 0}), HasSubstr("at least one queue pair"));
  EXPECT_THAT(why({.hosts = two, .queue_pairs = ~0U}), HasSubstr("at most 65,536 flows"));
  EXPECT_EQ(why({.pattern = TrafficPattern::kAllToAll, .hosts = two}),
            "gpu-01:eth0 cannot reach gpu-02:eth1: no switches join leaf-0 to leaf-1");
}

TEST(PlanTraffic, NamedConnectionsAreSplitOrRefused) {
  const PlannedFabric fabric;
  std::vector<NamedConnection> named = {{"gpu-01:eth0", "gpu-09:eth0", 900, 3}};
  const JobFlows flows = flows_of(fabric.routes, named).value();
  ASSERT_EQ(flows.size(), 3U);
  EXPECT_EQ(flows[2].bytes, 300U);
  named.push_back({"gpu-01:eth0", "leaf-0:swp1"});
  EXPECT_EQ(fabric.traffic_refusal(named), "flow 2: leaf-0:swp1 is a switch's port, not a NIC");
  named[1].to = "gpu-01:eth0";
  EXPECT_THAT(fabric.traffic_refusal(named), HasSubstr("cannot send to itself"));
  named[1].to = "nowhere:eth0";
  EXPECT_THAT(fabric.traffic_refusal(named), HasSubstr("no device named 'nowhere'"));
}

TEST(PathAssignment, EqualFlowsOnTwoTiersReachTheBoundByColouringAlone) {
  sim::Dice dice(1);
  for (const uint32_t cables : {1, 2, 3}) {
    const PlannedFabric fabric({Shape::kTwoTier, 36, cables, 1, 12});
    for (int trial = 0; trial < 12; ++trial) {
      const JobFlows flows = fabric.random_flows(dice, 1 + dice.below(150));
      std::map<std::pair<bool, DeviceId>, uint32_t> at_leaves;
      uint32_t most = 0;
      for (const JobFlow& flow : flows) {
        most = std::max({most, ++at_leaves[{true, fabric.topology.owner(far_end(flow.from))}],
                         ++at_leaves[{false, fabric.topology.owner(far_end(flow.to))}]});
      }
      const PathAssignment plan = fabric.plan(flows, {}, {0, 0, 0});
      EXPECT_EQ(plan.after.most_flows, (most + 5) / 6);
      EXPECT_TRUE(plan.is_proven_optimal());
    }
  }
}

TEST(PathAssignment, RingsAndPermutationsFinishFarSoonerThanUnderEcmp) {
  sim::Dice dice(2);
  for (const Shape shape : {Shape::kTwoTier, Shape::kThreeTier}) {
    const PlannedFabric fabric({.shape = shape, .nics = 128, .nics_per_host = 2});
    for (const JobFlows& flows :
         {shuffled_ring_flows(fabric.routes, dice), permutation_flows(fabric.topology, dice)}) {
      const auto finish = [&](const FlowPaths& paths) {
        return finish_seconds(fabric.topology, flows, paths);
      };
      const PathAssignment plan = fabric.plan(flows, {}, {0, 0, 0});
      EXPECT_EQ(plan.after.shared_links, 0U);
      EXPECT_TRUE(plan.before_is_estimate);
      EXPECT_GE(plan.before.most_flows, 3U);
      EXPECT_NEAR(finish(plan.paths), plan.nic_seconds, 1e-9);
      EXPECT_LE(finish(plan.paths), 0.55 * finish(ecmp_paths(fabric.routes, flows, dice)));
      EXPECT_LE(finish(plan.paths), finish(greedy_paths(fabric.routes, flows)));
    }
  }
}

TEST(PathAssignment, EachPlaneIsPlannedByItself) {
  sim::Dice dice(3);
  for (const Shape shape : {Shape::kMultiPlane, Shape::kRailOnly, Shape::kDualTor}) {
    const PlannedFabric fabric({.shape = shape, .nics = 128});
    const PathAssignment plan =
        fabric.plan(shuffled_ring_flows(fabric.routes, dice), {}, {0, 0, 0});
    EXPECT_EQ(plan.after.shared_links, 0U);
    EXPECT_TRUE(plan.is_proven_optimal());
  }
}

TEST(PathAssignment, TinyCasesAgreeWithBruteForce) {
  const PlannedFabric fabric({Shape::kTwoTier, 6, 1, 1, 4});
  sim::Dice dice(4);
  int optimal = 0;
  for (int trial = 0; trial < 40; ++trial) {
    JobFlows flows = fabric.random_flows(dice, 6);
    FabricConditions conditions;
    const bool is_even = trial < 10;
    if (!is_even) {
      for (JobFlow& flow : flows) flow.bytes *= 1 + dice.below(5);
      conditions.other_bytes[fabric.random_fabric_link(dice)] = 2 * kGigabyte;
      conditions.speeds_gbps[fabric.random_fabric_link(dice)] = 200;
    }
    const double least = fabric.least_peak_by_brute_force(flows, conditions);
    const PathAssignment plan = fabric.plan(flows, conditions, {.rounds_without_gain = 30});
    EXPECT_FALSE(is_lighter(least, plan.bound_seconds));
    EXPECT_TRUE(!is_even || plan.is_proven_optimal());
    optimal += is_lighter(least, plan.after.peak_seconds) ? 0 : 1;
  }
  EXPECT_GE(optimal, 38);
}

TEST(PathAssignment, UnevenCasesAreNeverWorseThanTheGreedyRule) {
  sim::Dice dice(5);
  for (const Shape shape : {Shape::kTwoTier, Shape::kThreeTier}) {
    const PlannedFabric fabric({shape, 32, 1, 1, 8});
    for (int trial = 0; trial < 10; ++trial) {
      JobFlows flows = fabric.random_flows(dice, 40);
      for (JobFlow& flow : flows) flow.bytes *= 1 + dice.below(4);
      const FabricConditions conditions{
          .other_bytes = {{fabric.random_fabric_link(dice), 3 * kGigabyte}},
          .speeds_gbps = {{fabric.random_fabric_link(dice), 100}},
          .down = {fabric.random_fabric_link(dice), fabric.random_fabric_link(dice)}};
      const FlowPaths greedy = greedy_paths(fabric.routes, flows, conditions);
      EXPECT_LE(fabric.plan(flows, conditions, {.rounds_without_gain = trial % 2 * 3U})
                    .after.peak_seconds,
                busiest_seconds(fabric.topology, flows, greedy, conditions));
    }
  }
}

TEST(PathAssignment, FindsThePlanWithNoOverlapHiddenAmongFewCandidates) {
  const PlannedFabric fabric({Shape::kTwoTier, 64, 1, 1, 16});
  sim::Dice dice(6);
  JobFlows flows = permutation_flows(fabric.topology, dice);
  const FlowPaths hidden = fabric.plan(flows).paths;
  for (size_t at = 0; at < flows.size(); ++at) {
    const FlowPaths all = every_path(fabric.routes, flows[at].from, flows[at].to);
    flows[at].candidates = {dice.any_of(all), hidden[at], dice.any_of(all)};
  }
  // In another order, colouring does not come upon the same plan.
  std::ranges::reverse(flows);
  EXPECT_GT(fabric.plan(flows, {}, {.rounds_without_gain = 0}).after.shared_links, 0U);
  EXPECT_EQ(fabric.plan(flows).after.shared_links, 0U);
}

TEST(PathAssignment, KeepsOffBusySlowAndAvoidedLinks) {
  const PlannedFabric fabric;
  const PathAssignment plan =
      fabric.plan({fabric.flow(0, 4)}, {.other_bytes = {{fabric.link("leaf-0:swp5"), kGigabyte}},
                                        .speeds_gbps = {{fabric.link("spine-1:swp2"), 100}},
                                        .avoided = {fabric.link("leaf-0:swp7")}});
  EXPECT_EQ(plan.after.busiest, fabric.link("leaf-0:swp8"));
  EXPECT_NEAR(plan.after.peak_seconds, kGigabyteSeconds, 1e-12);
  EXPECT_TRUE(plan.on_avoided_links.empty());
}

TEST(PathAssignment, CrossesAnAvoidedLinkOnlyWhenItMust) {
  const PlannedFabric fabric;
  JobFlows flows = {fabric.flow(0, 4), fabric.flow(1, 5), fabric.flow(2, 6), fabric.flow(3, 7)};
  const FabricConditions conditions{.avoided = {fabric.link("leaf-0:swp5")}};
  const PathAssignment plan = fabric.plan(flows, conditions);
  EXPECT_TRUE(plan.on_avoided_links.empty());
  EXPECT_NEAR(plan.bound_seconds, 2 * kGigabyteSeconds, 1e-12);
  flows[2].candidates = {every_path(fabric.routes, flows[2].from, flows[2].to).front()};
  EXPECT_THAT(fabric.plan(flows, conditions).on_avoided_links, ElementsAre(2));
}

TEST(PathAssignment, ReportsTheCurrentLoadAndMovesNothingForNoGain) {
  const PlannedFabric fabric;
  JobFlows flows = {fabric.flow(0, 4), fabric.flow(1, 5), fabric.flow(2, 3)};
  flows[0].current = every_path(fabric.routes, flows[0].from, flows[0].to)[3];
  flows[1].current = every_path(fabric.routes, flows[1].from, flows[1].to)[3];
  const PathAssignment plan = fabric.plan(flows);
  EXPECT_FALSE(plan.before_is_estimate);
  EXPECT_NEAR(plan.before.peak_seconds, 2 * kGigabyteSeconds, 1e-12);
  EXPECT_EQ(plan.before.shared_links, 2U);
  EXPECT_EQ(plan.after.shared_links, 0U);
  flows[1].current = every_path(fabric.routes, flows[1].from, flows[1].to)[2];
  EXPECT_THAT(fabric.plan(flows).paths,
              ElementsAre(flows[0].current, flows[1].current, plan.paths[2]));
}

TEST(PathAssignment, RefusesWhatCannotBePlanned) {
  const PlannedFabric fabric;
  JobFlows flows = {fabric.flow(0, 4)};
  EXPECT_EQ(fabric.refusal({}), "");
  EXPECT_THAT(fabric.refusal({fabric.flow(0, 4, 0)}), HasSubstr("must have from 1 to"));
  EXPECT_THAT(fabric.refusal(flows, {.down = {LinkId{9999}}}), HasSubstr("no link number 9999"));
  EXPECT_THAT(fabric.refusal(flows, {.speeds_gbps = {{LinkId{0}, 0}}}), HasSubstr("above 0"));
  EXPECT_THAT(fabric.refusal(flows, {.down = {fabric.link("gpu-01:eth0")}}),
              HasSubstr("needs gpu-01:eth0->leaf-0:swp1, which is down"));
  const FabricConditions cut{.down = {fabric.link("leaf-0:swp5"), fabric.link("leaf-0:swp6"),
                                      fabric.link("spine-2:swp2"), fabric.link("spine-3:swp2")}};
  EXPECT_THAT(fabric.refusal(flows, cut), HasSubstr("down on every shortest path"));
  flows[0].candidates = every_path(fabric.routes, flows[0].from, flows[0].to);
  EXPECT_THAT(fabric.refusal(flows, cut), HasSubstr("every path with a known source port"));
  flows[0].to = fabric.topology.nics()[5];
  EXPECT_THAT(fabric.refusal(flows), HasSubstr("not an exact path between them"));
}

TEST(FlowSimulation, AFlowSpeedsUpWhenItsNeighbourEnds) {
  const PlannedFabric fabric;
  // The third flow shares a NIC with the second, and nothing with the first.
  const JobFlows flows = {fabric.flow(0, 4), fabric.flow(1, 5, 3 * kGigabyte), fabric.flow(1, 2)};
  FlowPaths paths;
  paths.reserve(flows.size());
  for (const JobFlow& flow : flows)
    paths.push_back(every_path(fabric.routes, flow.from, flow.to)[0]);
  EXPECT_NEAR(finish_seconds(fabric.topology, flows, paths), 4 * kGigabyteSeconds, 1e-9);
}

}  // namespace
}  // namespace fabricscope::testing
