// What the planner achieves with real traces, and what the operator is shown of it.
#include "analyzer/api/coverage.h"
#include "analyzer/api/paths.h"
#include "analyzer/api/status.h"
#include "analyzer/cli/render.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::set<FlowId> flow_ids(const Cluster& cluster) {
  std::set<FlowId> ids;
  for (const collector::Planned* planned : cluster.collector().planner().flows().list())
    ids.insert(planned->flow.id);
  return ids;
}

TEST(Plans, ToppingUpCoversAFabricWithManyMoreUplinksThanNics) {
  // 4 NICs start with about 100 legs between the leaves, for 48 uplinks and 48 downlinks.
  Cluster cluster({.clos = {.hosts = 4, .rails = 1, .spines = 6, .cables = 4}});
  cluster.run_for(3s);
  const size_t first_flows = flow_ids(cluster).size();
  cluster.run_for(90s);
  const api::Coverage coverage = analyzer::describe_coverage(cluster.evidence());
  EXPECT_EQ(coverage.links_covered(), coverage.links());
  EXPECT_THAT(coverage.indistinguishable(), IsEmpty());
  EXPECT_GT(flow_ids(cluster).size(), first_flows);

  cluster.network.packets_from.clear();
  cluster.run_for(20s);
  for (const auto& [nic, packets] : cluster.network.packets_from) {
    EXPECT_LE(packets, 20 * 100 + 96U) << "one more per flow at the edges of the period";
    EXPECT_GE(packets, 20 * 70U);
  }
}

TEST(Plans, TracingStaysWithinEachSwitchsBudget) {
  Cluster cluster({.clos = {.hosts = 16, .rails = 1, .spines = 1}});
  uint64_t busiest = 0;
  for (int second = 0; second < 10; ++second) {
    cluster.network.replies_from.clear();
    cluster.run_for(1s);
    for (const auto& [device, replies] : cluster.network.replies_from)
      busiest = std::max(busiest, replies);
  }
  EXPECT_GT(busiest, 20U);
  EXPECT_LE(busiest, 100U);
}

TEST(Plans, ATenthOfTheFlowsRotateEachMinute) {
  Cluster cluster;
  cluster.run_for(40s);
  const std::set<FlowId> before = flow_ids(cluster);
  cluster.run_for(60s);
  const std::set<FlowId> after = flow_ids(cluster);
  const auto gone =
      std::count_if(before.begin(), before.end(), [&](FlowId id) { return !after.contains(id); });
  EXPECT_GE(gone, 8);
  EXPECT_LE(gone, 24);
  EXPECT_NEAR(static_cast<double>(after.size()), 8 * 16, 4);
}

TEST(Plans, FollowAgentsAsTheyGoAndCome) {
  Cluster cluster;
  cluster.run_for(20s);
  cluster.kill_agent("gpu-04");
  cluster.run_for(80s);
  const PortId nic = port_named(cluster.topology, "gpu-04:eth0");
  EXPECT_THAT(cluster.collector().planner().flows_to(nic), IsEmpty());
  const api::Coverage coverage = analyzer::describe_coverage(cluster.evidence());
  EXPECT_EQ(coverage.links_covered(), coverage.links() - 4);
  EXPECT_THAT(cli::render_coverage(coverage, false),
              HasSubstr("gpu-04:eth0->leaf-1:swp2  uncovered      -       -     -  the agent on "
                        "gpu-04 is silent"));

  cluster.start_agent("gpu-04");
  cluster.run_for(25s);
  EXPECT_GE(cluster.collector().planner().flows_to(nic).size(), 12U);
  EXPECT_EQ(analyzer::describe_coverage(cluster.evidence()).links_covered(), coverage.links());
}

TEST(Plans, SurviveARestartOfTheCollector) {
  Cluster cluster;
  cluster.run_for(30s);
  const std::set<FlowId> before = flow_ids(cluster);
  cluster.kill_collector();
  cluster.run_for(70s);
  cluster.start_collector();
  EXPECT_EQ(flow_ids(cluster), before);
  for (const collector::Planned* planned : cluster.collector().planner().flows().list()) {
    EXPECT_TRUE(planned->flow.legs[0].traced().exact() && planned->flow.legs[1].traced().exact());
  }
}

TEST(Plans, LossAfterReroutingIsPinnedOnTheNewPaths) {
  Cluster cluster;
  cluster.run_for(30s);
  ++cluster.network.hash_seed;
  cluster.run_for(5s);
  cluster.break_link("leaf-0:swp50", 0.1);
  cluster.run_for(60s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("packet_loss leaf-0:swp50->spine-0:swp2"));
}

TEST(Views, CoverageAdmitsWhatASilentSwitchHides) {
  Cluster cluster;
  cluster.network.silent_switches.insert(*cluster.topology.find_device("spine-1"));
  cluster.run_for(40s);
  const api::Coverage coverage = analyzer::describe_coverage(cluster.evidence());
  const auto state = [&](const std::string& port) {
    return coverage.details(static_cast<int>(number(link_from(cluster.topology, port)))).state();
  };
  EXPECT_EQ(state("leaf-0:swp49"), "covered");
  EXPECT_EQ(state("leaf-0:swp51"), "possible");
  EXPECT_EQ(state("spine-1:swp1"), "covered") << "the next hop's answer names this link";
}

TEST(Views, CoverageNamesLinksThatNoFlowCanSeparate) {
  Cluster cluster({.clos = {.hosts = 2, .rails = 1, .leaves_per_rail = 1, .spines = 0}});
  cluster.run_for(20s);
  const api::Coverage coverage = analyzer::describe_coverage(cluster.evidence());
  ASSERT_EQ(coverage.indistinguishable_size(), 2);
  EXPECT_THAT(coverage.indistinguishable(0).links(),
              ElementsAre("gpu-01:eth0->leaf-0:swp1", "leaf-0:swp2->gpu-02:eth0"));
}

TEST(Views, PathSeparatesTheNetworksRoundTripFromTheHosts) {
  Cluster cluster;
  cluster.run_for(25s);
  cluster.break_link("gpu-01:eth0", 0.2);
  cluster.run_until_incident(30s);
  const auto paths = [&](const std::string& src, const std::string& dst) {
    return analyzer::describe_paths(cluster.evidence(), cluster.open(), src, dst);
  };
  const api::Paths across = must(paths("gpu-01:eth0", "gpu-03"));
  ASSERT_GT(across.flows_size(), 0);
  uint32_t lost_out = 0;
  for (const api::FlowPath& flow : across.flows()) {
    EXPECT_EQ(flow.forward().hops(0).links(0), "gpu-01:eth0->leaf-0:swp1");
    EXPECT_EQ(flow.reverse().lost(), 0U);
    EXPECT_DOUBLE_EQ(flow.network_rtt_us(), 8 * Network::kLinkNs / 1000.0);
    EXPECT_DOUBLE_EQ(flow.host_delay_us(), Network::kTurnaroundNs / 1000.0);
    lost_out += flow.forward().lost();
  }
  EXPECT_GT(lost_out, 0U);
  EXPECT_THAT(
      cli::render_paths(across, cluster.now()),
      AllOf(HasSubstr("1 open incident between them"), HasSubstr("gpu-01:eth0 > leaf-0:swp")));
  EXPECT_THAT(must(paths("gpu-02", "gpu-03")).incidents(), IsEmpty());

  EXPECT_EQ(error_of(paths("gpu-1", "gpu-03")),
            "the topology has no host named 'gpu-1'; did you mean 'gpu-01'?");
  EXPECT_EQ(error_of(paths("gpu-01", "gpu-03:ib0")),
            "gpu-03 has no port 'ib0'; it has eth0 and eth1");
  EXPECT_EQ(error_of(paths("gpu-01", "leaf-0")), "leaf-0 is a switch, not a host");
}

TEST(Views, StatusNeverReadsAsHealthyWithoutEvidence) {
  Cluster cluster;
  EXPECT_EQ(analyzer::describe_status(cluster.evidence(), {}, {}).verdict(), "unknown");
  cluster.run_for(30s);
  const api::Status healthy = analyzer::describe_status(cluster.evidence(), {}, {});
  EXPECT_THAT(
      cli::render_status(healthy, {}, cluster.now()),
      AllOf(::testing::StartsWith("No fault found.\n"), HasSubstr("8 of 8 probing over udp")));
  EXPECT_THAT(healthy.warnings(), IsEmpty());

  const api::Status stale = analyzer::describe_status(cluster.evidence(), {}, "It is behind.");
  EXPECT_EQ(stale.verdict(), "unknown");
  EXPECT_THAT(stale.warnings(), Contains("It is behind."));
}

}  // namespace
}  // namespace fabricscope::testing
