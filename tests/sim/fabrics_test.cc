#include "tests/sim/fabrics.h"

#include <set>

#include <gmock/gmock.h>

#include "common/fabric/routes.h"
#include "tests/sim/routing.h"

namespace fabricscope::sim {
namespace {

// By the part of a name before its dash: how many devices there are, and their numbers of ports.
std::map<std::string, std::pair<int, std::set<size_t>>> census(const Fabric& fabric) {
  std::map<std::string, std::pair<int, std::set<size_t>>> tiers;
  const Topology topology = build(fabric);
  for (const Device& device : topology.devices()) {
    auto& tier = tiers[device.name.substr(0, device.name.find('-'))];
    ++tier.first;
    tier.second.insert(device.ports.size());
  }
  return tiers;
}

std::set<DeviceId> leaves_of_first_host(const Topology& topology) {
  std::set<DeviceId> leaves;
  for (const PortId nic : topology.devices().front().ports) {
    leaves.insert(topology.owner(far_end(nic)));
  }
  return leaves;
}

TEST(SimFabrics, TheLargestAreNonBlockingAtRadix128) {
  using Census = decltype(census({}));
  EXPECT_EQ(census({Shape::kRailOptimized, 8192}),
            (Census{{"gpu", {1024, {8}}}, {"leaf", {128, {128}}}, {"spine", {64, {128}}}}));
  EXPECT_EQ(census({Shape::kThreeTier, 131'072}), (Census{{"gpu", {16'384, {8}}},
                                                          {"leaf", {2048, {128}}},
                                                          {"spine", {2048, {128}}},
                                                          {"core", {1024, {128}}}}));
}

TEST(SimFabrics, ShapesDifferInTheLeavesAndPeersThatAHostReaches) {
  struct Case {
    Shape shape;
    size_t leaves;
    int reached;
  };
  for (const Case& it : {Case{Shape::kTwoTier, 1, 256}, Case{Shape::kThreeTier, 8, 256},
                         Case{Shape::kRailOptimized, 8, 256}, Case{Shape::kRailOnly, 8, 32},
                         Case{Shape::kDualTor, 2, 256}, Case{Shape::kMultiPlane, 4, 64}}) {
    SCOPED_TRACE(name_of(it.shape));
    const Topology topology = build({it.shape, 256});
    const Routes routes(topology);
    Routing routing(topology, Hashing::kModulo, 1);
    int reached = 0;
    for (const PortId nic : topology.nics()) {
      const Route route = routing.route(topology.nics().front(), nic, number(nic));
      if (!route.arrives) continue;
      ++reached;
      if (nic == topology.nics().front()) continue;
      EXPECT_EQ(route.length - 1U, routes.switches_between(topology.nics().front(), nic));
    }
    EXPECT_EQ(reached, it.reached);
    EXPECT_EQ(leaves_of_first_host(topology).size(), it.leaves);
    for (uint32_t port = 0; port < topology.link_count(); ++port) {
      ASSERT_EQ(topology.find_address(topology.port(PortId{port}).address.value()), PortId{port});
    }
  }
}

TEST(SimFabrics, SizesThatDoNotDivideAreRefused) {
  EXPECT_THROW(build({Shape::kTwoTier, 100}), std::invalid_argument);
  EXPECT_THROW(build({Shape::kTwoTier, 256, 3}), std::invalid_argument);
}

TEST(SimRouting, ResilientHashingMovesOnlyTheFlowsOfAWithdrawnCable) {
  const Topology topology = build({Shape::kTwoTier, 64});
  const auto bystanders_moved = [&](Hashing hashing) {
    Routing routing(topology, hashing, 1);
    const auto route = [&](uint64_t header) {
      return routing.route(topology.nics().front(), topology.nics().back(), header);
    };
    std::vector<Route> before;
    for (uint64_t header = 0; header < 200; ++header) before.push_back(route(header));
    const LinkId uplink = before.front().links[1];
    routing.withdraw(uplink);
    int moved = 0;
    for (uint64_t header = 0; header < 200; ++header) {
      EXPECT_NE(route(header).links[1], uplink);
      moved += before[header].links[1] != uplink && route(header) != before[header] ? 1 : 0;
    }
    routing.restore(uplink);
    EXPECT_EQ(route(0), before.front());
    return moved;
  };
  EXPECT_EQ(bystanders_moved(Hashing::kResilient), 0);
  EXPECT_GT(bystanders_moved(Hashing::kModulo), 100);
}

}  // namespace
}  // namespace fabricscope::sim
