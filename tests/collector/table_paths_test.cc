#include "collector/planning/table_paths.h"

#include "collector/planning/path_watch.h"
#include "tests/support/scratch.h"

namespace fabricscope::collector {
namespace {

// Leaves of four hosts and two spines, with two cables from each leaf to each spine. A leaf's ports
// 1 to 4 face hosts and 5 to 8 spines. Host N has the LID N + 1.
class InfinibandPaths : public ::testing::Test {
 protected:
  static constexpr int kLeaves = 4;
  static constexpr int kHosts = 4 * kLeaves;

  struct Watched {
    Watched(Topology made, const ProbeOptions& probes)
        : topology(std::move(made)), planner(topology, routes, probes, 1) {}

    Topology topology;
    Routes routes{topology};
    Planner planner;
    PathWatch watch{planner, 2};
  };

  InfinibandPaths() {
    for (const Device& device : cabled.devices()) {
      if (!device.is_host) surveys[device.name] = survey_of(device);
    }
    start(fabric());
  }

  static Topology fabric(bool swapped = false) {
    Topology topology;
    const std::array spines = {topology.add_device("spine-0", false),
                               topology.add_device("spine-1", false)};
    for (int at = 0; at < kLeaves; ++at) {
      const DeviceId leaf = topology.add_device(fmt::format("leaf-{}", at), false);
      for (int port = 0; port < 4; ++port) {
        const DeviceId host = topology.add_device(fmt::format("gpu-{}", 4 * at + port), true);
        topology.add_cable({host, "mlx5_0"}, {leaf, std::to_string(1 + port)});
        topology.add_cable({leaf, std::to_string(swapped && at == 0 ? 8 - port : 5 + port)},
                           {spines.at(port / 2), std::to_string(1 + 2 * at + port % 2)});
      }
    }
    return topology;
  }

  // Host N is reached by each leaf's uplink N % 4, and each spine's cable N % 2.
  wire::Survey survey_of(const Device& device) const {
    wire::Survey survey;
    survey.set_device(device.name);
    survey.set_infiniband(true);
    for (const PortId near : device.ports) {
      wire::Survey::Port& port = *survey.add_ports();
      port.set_name(cabled.port(near).name);
      port.mutable_neighbour()->set_device(cabled.device(cabled.owner(far_end(near))).name);
      port.mutable_neighbour()->add_port_names(cabled.port(far_end(near)).name);
      port.mutable_neighbour()->set_is_switch(!cabled.is_nic(far_end(near)));
    }
    std::string ports = "\xff";
    for (int host = 0; host < kHosts; ++host) {
      const int from_leaf = (device.name == fmt::format("leaf-{}", host / 4) ? 1 : 5) + host % 4;
      ports += static_cast<char>(device.name[0] == 'l' ? from_leaf : 1 + host / 4 * 2 + host % 2);
    }
    survey.mutable_forwarding()->set_ports(ports);
    return survey;
  }

  void start(Topology topology, const ProbeOptions& probes = {}) {
    const auto earlier = std::exchange(it, std::make_unique<Watched>(std::move(topology), probes));
    if (earlier) it->watch.take_over(earlier->watch);
    for (int host = 0; host < kHosts; ++host) set_lid(host, host + 1);
  }

  PortId nic(int host) const { return it->topology.nics().at(host); }

  void set_lid(int host, int lid) {
    wire::Nic details;
    details.set_transport(wire::TRANSPORT_INFINIBAND);
    details.mutable_endpoint()->set_lid(lid);
    it->planner.set_nics({{it->topology.owner(nic(host)), {{nic(host), details}}}});
  }

  void hear_all() {
    for (const auto& [name, survey] : surveys) it->watch.on_survey(now, survey);
  }

  void route(const std::string& device, int host, int port) {
    surveys.at(device).mutable_forwarding()->mutable_ports()->at(host + 1) =
        static_cast<char>(port);
    it->watch.on_survey(now, surveys.at(device));
  }

  // Returns how many paths have changed.
  size_t tick(Duration step = 1s, bool planning = false) {
    now += step;
    const size_t changed = it->watch.review(now).size();
    if (planning) it->planner.replan(now, false);
    return changed + it->watch.paths_of_new_flows(now).size();
  }

  const Flow& add_flow(int from, int to) {
    return it->planner.table().propose(now, nic(from), nic(to), 0, random).flow;
  }

  std::string way(const Flow& flow, Direction direction = Direction::kForward) const {
    std::string text;
    for (const TraceHop& hop : flow.leg(direction).hops())
      text += (text.empty() ? "" : " ") + (hop ? it->topology.port_name(*hop) : "*");
    return text;
  }

  // From gpu-0 to gpu-7, by the second cable to spine-1 and the second from it.
  const Flow& placed_flow() {
    hear_all();
    const Flow& flow = add_flow(0, 7);
    tick();
    EXPECT_EQ(way(flow), kFirstWay);
    return flow;
  }

  // After planning with so few flows that some links between switches start with none.
  int links_with_no_leg() {
    start(fabric(), {.flows_per_nic = 2});
    hear_all();
    for (int second = 0; second < 59; ++second) tick(1s, true);
    int bare = 0;
    for (uint32_t link = 0; link < it->topology.link_count(); ++link)
      bare += it->planner.table().cover(0).legs(LinkId{link}) == 0 ? 1 : 0;
    return bare;
  }

  static constexpr const char* kFirstWay = "leaf-0:1 spine-1:2 leaf-1:8";

  const Topology cabled = fabric();
  std::map<std::string, wire::Survey> surveys;
  std::unique_ptr<Watched> it;
  Time now = testing::kStart;
  Random random{3};
};

TEST_F(InfinibandPaths, ANewFlowFollowsTheTablesEachWayAtOnce) {
  const Flow& flow = placed_flow();
  EXPECT_EQ(way(flow, Direction::kReverse), "leaf-1:4 spine-0:3 leaf-0:5");
  for (const Leg& leg : flow.legs) EXPECT_TRUE(leg.traced().exact());
}

TEST_F(InfinibandPaths, FlowsFromBeforeTheTablesGetPathsWhenTheyCome) {
  const Flow& flow = add_flow(0, 7);
  EXPECT_EQ(tick(), 0);
  it->watch.on_survey(now, surveys.at("leaf-0"));
  EXPECT_EQ(tick(), 1);
  EXPECT_EQ(way(flow), "leaf-0:1 spine-1:2 *");
  hear_all();
  EXPECT_EQ(tick(), 2);
  EXPECT_EQ(way(flow), kFirstWay);
}

TEST_F(InfinibandPaths, AChangedTableMovesOnlyTheLegsThatItAffects) {
  const Flow& flow = placed_flow();
  add_flow(0, 6);
  tick();
  hear_all();
  EXPECT_EQ(tick(), 0);
  route("spine-1", 7, 3);
  EXPECT_EQ(tick(), 1);
  EXPECT_EQ(way(flow), "leaf-0:1 spine-1:2 leaf-1:7");
  route("leaf-0", 7, 5);
  EXPECT_EQ(tick(), 1);
  EXPECT_EQ(way(flow), "leaf-0:1 spine-0:1 leaf-1:6");
}

TEST_F(InfinibandPaths, AnAdaptiveSwitchOrAWithdrawnTableLeavesASet) {
  const Flow& flow = placed_flow();
  surveys.at("spine-1").mutable_forwarding()->set_adaptive(true);
  hear_all();
  tick();
  EXPECT_EQ(way(flow), "leaf-0:1 spine-1:2 *");
  surveys.at("leaf-0").clear_forwarding();
  hear_all();
  tick();
  EXPECT_EQ(flow.legs[0].traced(), it->routes.path(nic(0), nic(7)));
}

TEST_F(InfinibandPaths, AnEntryThatLeadsNowhereOrInCirclesLeavesASet) {
  const Flow& flow = placed_flow();
  // No route, the switch itself, a port with no cable, and back to leaf-0.
  for (const int port : {255, 0, 40, 1}) {
    route("spine-1", 7, port);
    tick();
    EXPECT_EQ(way(flow), "leaf-0:1 spine-1:2 *") << port;
    EXPECT_FALSE(flow.legs[0].contradicts_topology());
  }
}

TEST_F(InfinibandPaths, AWayRoundAFailureIsFollowedOnceAllItsTablesAreIn) {
  const Flow& flow = placed_flow();
  route("spine-1", 7, 5);
  tick();
  EXPECT_EQ(way(flow), "leaf-0:1 spine-1:2 *");
  route("leaf-2", 7, 5);
  tick();
  EXPECT_EQ(way(flow), "leaf-0:1 spine-1:2 leaf-2:7 spine-0:5 leaf-1:6");
  EXPECT_TRUE(flow.legs[0].traced().exact());
}

TEST_F(InfinibandPaths, ANicWithANewLidTakesThatLidsWay) {
  const Flow& flow = placed_flow();
  set_lid(7, 5);
  tick();
  EXPECT_EQ(way(flow), "leaf-0:1 spine-0:1 leaf-1:5");
  set_lid(7, 5000);
  tick();
  EXPECT_EQ(way(flow), "leaf-0:1 * *");
}

TEST_F(InfinibandPaths, ATableIsBelievedOnlyWhileItIsRepeated) {
  const Flow& flow = placed_flow();
  tick(5min);
  hear_all();
  EXPECT_EQ(tick(6min), 0);
  tick(2min);
  EXPECT_EQ(way(flow), "* * *");
  hear_all();
  tick();
  EXPECT_EQ(way(flow), kFirstWay);
}

TEST_F(InfinibandPaths, AFlowThatComesBackFromDarknessUnexplainedIsDoubted) {
  const Flow& flow = placed_flow();
  for (int second = 0; second < 60; ++second) {
    it->watch.on_dark(flow);
    EXPECT_EQ(tick(), 0) << "a black hole is where the path is needed most";
  }
  EXPECT_EQ(it->planner.flows().find(flow.id)->tracing[0].serial, 0);
  tick(30s);
  EXPECT_EQ(way(flow), "* * *");
  hear_all();
  tick();
  EXPECT_EQ(way(flow), kFirstWay);
}

TEST_F(InfinibandPaths, AFlowThatComesBackFromDarknessWithANewTableIsNot) {
  const Flow& flow = placed_flow();
  tick(1min);
  it->watch.on_dark(flow);
  tick(10s);
  route("spine-1", 7, 3);
  tick();
  EXPECT_EQ(tick(1min), 0);
  EXPECT_EQ(way(flow), "leaf-0:1 spine-1:2 leaf-1:7");
}

TEST_F(InfinibandPaths, TablesOutliveATopologyButAreNotFollowedThroughCablesThatDiffer) {
  hear_all();
  start(fabric(true));
  const Flow& flow = add_flow(0, 7);
  const Flow& elsewhere = add_flow(8, 7);
  tick();
  EXPECT_EQ(way(flow), "leaf-0:1 * *");
  EXPECT_EQ(way(elsewhere), "leaf-2:1 spine-1:6 leaf-1:8");
}

TEST_F(InfinibandPaths, ASenderThatAlwaysTakesOneOfTwoCablesIsBelieved) {
  for (const char* leaf : {"leaf-0", "leaf-1", "leaf-2", "leaf-3"}) {
    for (char& port : *surveys.at(leaf).mutable_forwarding()->mutable_ports()) {
      if (port >= 5 && port <= 8) port = 5;
    }
  }
  hear_all();
  it->planner.replan(now, false);
  tick();
  ASSERT_GT(it->planner.flows().size(), 100);
  for (const Planned* planned : it->planner.flows().list()) {
    for (const Leg& leg : planned->flow.legs) ASSERT_TRUE(leg.traced().exact());
  }
}

TEST_F(InfinibandPaths, CoverageIsToppedUpOnlyWhereTablesGiveThePaths) {
  EXPECT_EQ(links_with_no_leg(), 0);
  EXPECT_GT(it->planner.flows().size(), 2 * kHosts);
  for (auto& [name, survey] : surveys) survey.mutable_forwarding()->set_adaptive(true);
  EXPECT_GT(links_with_no_leg(), 0);
  EXPECT_EQ(it->planner.flows().size(), 2 * kHosts);
}

}  // namespace
}  // namespace fabricscope::collector
