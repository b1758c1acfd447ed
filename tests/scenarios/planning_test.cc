// What planning and tracing put in the log, and how evenly they cover a fabric.
#include <numeric>

#include "tests/support/log_reader.h"

namespace fabricscope::testing {
namespace {

using ::testing::Each;
using ::testing::Ge;
using ::testing::IsEmpty;

size_t stored_traces(const LogReader& log) {
  size_t traces = 0;
  for (const wire::Report& report : log.reports()) traces += report.traces_size();
  return traces;
}

std::vector<uint32_t> legs_between_switches(const Cluster& cluster,
                                            collector::ClassIndex class_index) {
  std::vector<uint32_t> legs;
  for (uint32_t id = 0; id < cluster.topology.link_count(); ++id) {
    if (cluster.topology.is_nic(PortId{id}) || cluster.topology.is_nic(far_end(PortId{id})))
      continue;
    legs.push_back(cluster.collector().planner().table().cover(class_index).legs(LinkId{id}));
  }
  return legs;
}

TEST(Planning, AQuietFabricLogsEachPathOnceAndFewPlans) {
  Cluster cluster({.clos = {.hosts = 8}, .follow_up = false});
  const LogReader whole(cluster);
  cluster.run_for(30s);
  const LogReader log(cluster);
  cluster.run_for(4min);
  std::set<std::pair<uint64_t, bool>> legs;
  for (const wire::PathRecord& path : log.paths()) {
    EXPECT_TRUE(legs.emplace(path.flow(), path.reverse()).second);
  }
  EXPECT_NEAR(static_cast<double>(legs.size()), 4 * 2 * 25.6, 40) << "a tenth a minute are new";
  EXPECT_LE(log.plans(), 8 * 4 * 2U);
  EXPECT_EQ(stored_traces(whole), 0U);
}

TEST(Planning, ALossyLegsPathIsLoggedAgainEachTimeItIsVerified) {
  Cluster cluster({.follow_up = false});
  cluster.run_for(20s);
  const FlowId id{cluster.collector().plan_for("gpu-01")->probed(0).id()};
  const LogReader log(cluster);
  cluster.break_link("gpu-01:eth0", 0.1);
  cluster.run_for(50s);
  const std::vector<wire::PathRecord> paths = log.paths();
  EXPECT_GE(std::count_if(paths.begin(), paths.end(),
                          [&](const auto& it) { return it.flow() == number(id) && !it.reverse(); }),
            2);
}

TEST(Planning, TracesWithUnknownAddressesStayInTheirReports) {
  Cluster cluster({.clos = {.switch_addresses = false}, .follow_up = false});
  const LogReader log(cluster);
  cluster.run_for(15s);
  EXPECT_GE(stored_traces(log), 200U);
}

TEST(Planning, RotationEvensOutTheLinks) {
  Cluster cluster({.clos = {.hosts = 16, .rails = 1, .spines = 4}, .follow_up = false});
  cluster.run_for(8min);
  const std::vector<uint32_t> legs = legs_between_switches(cluster, 0);
  const double mean =
      std::accumulate(legs.begin(), legs.end(), 0.0) / static_cast<double>(legs.size());
  EXPECT_THAT(legs, Each(Ge(static_cast<uint32_t>(mean * 2 / 3))));
}

TEST(Planning, ALegThatMovesToASilentSwitchLosesItsOldPath) {
  Cluster cluster({.follow_up = false});
  const DeviceId left = *cluster.topology.find_device("spine-0");
  cluster.network.silent_switches.insert(*cluster.topology.find_device("spine-1"));
  cluster.run_for(2min);
  for (const PortId port : cluster.topology.device(left).ports) {
    cluster.network.drained.insert(link_into(port));
  }
  cluster.run_for(2min);
  const Routes routes(cluster.topology);
  for (const collector::Planned* planned : cluster.collector().planner().flows().list()) {
    for (const Leg& leg : planned->flow.legs) EXPECT_LT(routes.share(leg.traced(), left), 1);
  }
}

TEST(Planning, ExtraTrafficClassesComeOnTopOfTheNicsOwn) {
  Cluster cluster({.probes = {.traffic_classes = {96}}, .follow_up = false});
  std::map<uint8_t, double> packets;
  cluster.network.losses[link_from(cluster.topology, "gpu-01:eth0")] = [&](const auto& packet) {
    ++packets[packet.traffic_class];
    return 0;
  };
  cluster.run_for(50s);
  EXPECT_EQ(packets.size(), 2U);
  EXPECT_NEAR(packets[96] / (packets[0] + packets[96]), 0.25, 0.08);
  EXPECT_THAT(legs_between_switches(cluster, 0), Each(Ge(4U)));
  EXPECT_THAT(legs_between_switches(cluster, 1), Each(Ge(3U)));
  for (const PortId nic : cluster.topology.nics()) {
    EXPECT_GE(cluster.collector().planner().table().count(0, nic).probed, 16);
  }
}

TEST(Planning, AFlowIsTracedAndAnsweredInItsOwnClass) {
  Cluster cluster({.probes = {.traffic_classes = {96}}, .follow_up = false});
  std::map<uint16_t, std::set<uint8_t>> classes_by_port;
  cluster.network.losses[link_from(cluster.topology, "gpu-01:eth0")] = [&](const auto& packet) {
    classes_by_port[packet.source_port].insert(packet.traffic_class);
    return 0;
  };
  cluster.run_for(10s);
  cluster.kill_collector();
  cluster.start_collector();
  std::vector<uint64_t> wrong;
  for (const collector::Planned* planned : cluster.collector().planner().flows().list()) {
    for (const Leg& leg : planned->flow.legs) {
      if (leg.from != port_named(cluster.topology, "gpu-01:eth0") || !leg.is_traced()) continue;
      if (classes_by_port[leg.source_port] != std::set{planned->flow.traffic_class.value_or(0)}) {
        wrong.push_back(number(planned->flow.id));
      }
    }
  }
  EXPECT_GE(classes_by_port.size(), 40U);
  EXPECT_THAT(wrong, IsEmpty());
}

}  // namespace
}  // namespace fabricscope::testing
