#include "analyzer/plan/port_map.h"

#include <algorithm>

#include <gmock/gmock.h>

#include "tests/plan/hashed_fabric.h"
#include "tests/plan/rivals.h"
#include "tests/sim/fabrics.h"

namespace fabricscope::testing {
namespace {

// Pairs from the first leaf to the last pod, through groups of `group` links.
struct TracedPairs {
  TracedPairs(sim::Shape shape, uint32_t group, PortHash hash)
      : topology(sim::build({shape, 2 * group * group, 1, 1, 2 * group})),
        fabric{routes, hash},
        leaf_nics(group) {}

  PortMap next_pair() {
    from = topology.nics()[pairs % leaf_nics];
    to = topology.nics()[topology.nics().size() - 1 - pairs / leaf_nics];
    ++pairs;
    return PortMap::make(routes, ports, hashes, from, to).value();
  }
  Path any_path() { return fabric.true_path(from, to, fabric.dice.any_of(ports.shuffled())); }
  void serve(PortMap& map) {
    fabric.serve(map, from, to);
    EXPECT_TRUE(map.done());
  }

  // Returns the traces that it took.
  uint32_t find_ports(size_t count = 1) {
    PortMap map = next_pair();
    const Path wanted = any_path();
    for (size_t port = 0; port < count; ++port) EXPECT_TRUE(map.want(wanted));
    serve(map);
    for (const uint16_t port : map.ports_for(wanted)) {
      EXPECT_TRUE(ports.contains(port));
      EXPECT_EQ(fabric.true_path(from, to, port), wanted);
    }
    EXPECT_GE(map.ports_for(wanted).size(), count);
    return map.traces();
  }
  void explore(uint32_t traces) {
    PortMap map = next_pair();
    map.explore(traces);
    serve(map);
  }
  bool any_is_verified() const {
    return std::ranges::any_of(hashes, [](const auto& it) { return it.second.is_verified(); });
  }

  Topology topology;
  Routes routes{topology};
  HashedFabric fabric;
  uint32_t leaf_nics;
  SourcePorts ports = SourcePorts::range(61000, 65535).value();
  SwitchHashes hashes;
  PortId from{};
  PortId to{};
  size_t pairs = 0;
};

TEST(PortMap, FindsPortsWhateverTheHashAndTheGroup) {
  for (const sim::Shape shape : {sim::Shape::kTwoTier, sim::Shape::kThreeTier}) {
    for (const uint32_t group : {4, 6, 8}) {
      for (const PortHash hash : {PortHash::kCrc, PortHash::kXor, PortHash::kNonLinear}) {
        SCOPED_TRACE(fmt::format("{}, {} links, hash {}", name_of(shape), group, index(hash)));
        TracedPairs pairs(shape, group, hash);
        pairs.find_ports(2);
      }
    }
  }
}

TEST(PortMap, OnceALinearHashIsLearnedAPairTakesTwoTraces) {
  for (const PortHash hash : {PortHash::kCrc, PortHash::kXor}) {
    TracedPairs pairs(sim::Shape::kTwoTier, 8, hash);
    pairs.ports = SourcePorts::roce();
    pairs.explore(32);
    for (int pair = 0; pair < 20; ++pair) EXPECT_LE(pairs.find_ports(), 2U);
  }
}

TEST(PortMap, StartsWithOneExperimentForEachBit) {
  TracedPairs pairs(sim::Shape::kTwoTier, 4, PortHash::kCrc);
  pairs.ports = SourcePorts::roce();
  PortMap map = pairs.next_pair();
  map.explore(15);
  const std::vector<uint16_t> ports = map.next_traces(100);
  ASSERT_EQ(ports.size(), 15U);
  for (size_t bit = 0; bit < 14; ++bit) EXPECT_EQ(ports[bit + 1] ^ ports[0], 1 << bit);
  EXPECT_TRUE(map.next_traces(100).empty());
  EXPECT_FALSE(map.done());
}

TEST(PortMap, PredictsNothingWhereLinearityFails) {
  for (const auto& [group, hash] :
       {std::pair(6U, PortHash::kCrc), {4U, PortHash::kNonLinear}, {8U, PortHash::kNonLinear}}) {
    TracedPairs pairs(sim::Shape::kTwoTier, group, hash);
    for (int pair = 0; pair < 10; ++pair) {
      pairs.explore(4);
      EXPECT_FALSE(pairs.any_is_verified());
    }
  }
}

TEST(PortMap, FallsBackToSearchWhenTheHashChanges) {
  TracedPairs pairs(sim::Shape::kTwoTier, 8, PortHash::kCrc);
  pairs.explore(40);
  ASSERT_TRUE(pairs.any_is_verified());
  pairs.fabric.hash = PortHash::kNonLinear;
  for (int pair = 0; pair < 5; ++pair) pairs.find_ports();
  EXPECT_FALSE(pairs.any_is_verified());
}

TEST(PortMap, CopesWithLostTracesAndSilentHops) {
  for (const PortHash hash : {PortHash::kCrc, PortHash::kNonLinear}) {
    TracedPairs pairs(sim::Shape::kThreeTier, 4, hash);
    pairs.fabric.loss = 0.2;
    pairs.fabric.silence = 0.3;
    for (int pair = 0; pair < 10; ++pair) pairs.find_ports();
  }
}

TEST(PortMap, GivesUpOnAPairThatCannotBeTraced) {
  TracedPairs pairs(sim::Shape::kTwoTier, 4, PortHash::kCrc);
  pairs.fabric.silence = 1;
  PortMap map = pairs.next_pair();
  const Path wanted = pairs.any_path();
  EXPECT_TRUE(map.want(wanted));
  pairs.serve(map);
  EXPECT_TRUE(map.is_untraceable());
  EXPECT_LE(map.traces(), 40U);
  EXPECT_TRUE(map.ports_for(wanted).empty());
}

TEST(PortMap, ASmallPoolIsTriedOnceAndLeavesCandidates) {
  TracedPairs pairs(sim::Shape::kTwoTier, 8, PortHash::kNonLinear);
  pairs.ports = SourcePorts::of({50001, 53333, 60007, 50001}).value();
  PortMap map = pairs.next_pair();
  for (const Path& path : every_path(pairs.routes, pairs.from, pairs.to))
    EXPECT_TRUE(map.want(path));
  pairs.serve(map);
  EXPECT_EQ(map.traces(), 3U);
  for (const uint16_t port : pairs.ports.shuffled()) {
    EXPECT_EQ(std::ranges::count(map.paths(), pairs.fabric.true_path(pairs.from, pairs.to, port)),
              1);
  }
}

TEST(PortMap, UnderPolarizationTheReachablePathsCanBePlanned) {
  TracedPairs pairs(sim::Shape::kThreeTier, 4, PortHash::kPolarizing);
  PortMap map = pairs.next_pair();
  for (const Path& path : every_path(pairs.routes, pairs.from, pairs.to))
    EXPECT_TRUE(map.want(path));
  pairs.serve(map);
  EXPECT_EQ(map.paths().size(), 4U);
  EXPECT_LE(map.traces(), 400U);
  const JobFlows flows(4, {.from = pairs.from, .to = pairs.to, .candidates = map.paths()});
  const PathAssignment plan = assign_paths(pairs.routes, flows).value();
  EXPECT_EQ(plan.after.shared_links, 0U);
  for (const Path& path : plan.paths) EXPECT_FALSE(map.ports_for(path).empty());
}

TEST(PortMap, APortThatMovesVoidsWhatWasKnown) {
  TracedPairs pairs(sim::Shape::kTwoTier, 6, PortHash::kNonLinear);
  PortMap map = pairs.next_pair();
  const FlowPaths paths = every_path(pairs.routes, pairs.from, pairs.to);
  map.record(61001, paths[0]);
  map.record(61002, paths[1]);
  map.record(61001, paths[0]);
  EXPECT_THAT(map.ports_for(paths[1]), ::testing::ElementsAre(61002));
  map.record(61001, paths[2]);
  EXPECT_EQ(map.changes(), 1U);
  EXPECT_THAT(map.paths(), ::testing::ElementsAre(paths[2]));
}

TEST(PortMap, RefusesBadInput) {
  TracedPairs pairs(sim::Shape::kTwoTier, 4, PortHash::kCrc);
  EXPECT_EQ(SourcePorts::of({}).error().message, "there are no source ports to choose from");
  EXPECT_EQ(SourcePorts::range(0, 9).error().message, "0 is not a source port");
  EXPECT_FALSE(SourcePorts::range(9, 8));
  PortMap map = pairs.next_pair();
  EXPECT_FALSE(map.want(pairs.routes.path(pairs.from, pairs.to)));
  EXPECT_FALSE(PortMap::make(pairs.routes, pairs.ports, pairs.hashes, pairs.from, pairs.from));
}

}  // namespace
}  // namespace fabricscope::testing
