// What resembles a network fault and is not one. Each test also shows that probes did go missing.
#include "analyzer/api/status.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class LookAlikes : public ::testing::TestWithParam<wire::SourcePorts::Rule> {
 protected:
  LookAlikes() : cluster({.rule = GetParam()}) { cluster.run_for(25s); }

  api::Status status() const { return analyzer::describe_status(cluster.evidence(), {}, {}); }

  void expect_missing_probes_excused(const std::vector<std::string>& verdicts = {}) {
    cluster.run_for(25s);
    EXPECT_GT(status().probes_excused(), 0U);
    EXPECT_EQ(status().probes_lost(), 0U);
    EXPECT_EQ(cluster.verdicts(), verdicts);
  }

  Cluster cluster;
};

INSTANTIATE_TEST_SUITE_P(Ports, LookAlikes,
                         ::testing::Values(wire::SourcePorts::RULE_SOCKET,
                                           wire::SourcePorts::RULE_QUEUE_PAIR),
                         [](const auto& it) { return wire::SourcePorts::Rule_Name(it.param); });

TEST_P(LookAlikes, AgentsRestart) {
  for (const Duration down_for : {Duration(100ms), Duration(1s), Duration(12s)}) {
    cluster.kill_agent("gpu-01");
    cluster.stop_agent("gpu-03");
    cluster.run_for(down_for);
    cluster.start_agent("gpu-01");
    cluster.start_agent("gpu-03");
    cluster.run_for(7s);
  }
  expect_missing_probes_excused();
  EXPECT_EQ(status().links_covered(), status().links());
}

TEST_P(LookAlikes, AnAgentRestartsWhileTheCollectorIsDown) {
  cluster.kill_collector();
  cluster.kill_agent("gpu-02");
  cluster.run_for(3s);
  cluster.start_agent("gpu-02");
  cluster.run_for(15s);
  cluster.start_collector();
  cluster.run_for(1s);

  // Its peers found its new queue pairs without help: at most 3 s of its probes are missing.
  double delivered = 0;
  const analyzer::FlowTable& flows = cluster.evidence().flows();
  for (const analyzer::LegId leg : flows.legs().on(link_from(cluster.topology, "leaf-0:swp2"))) {
    if (analyzer::leg_direction(leg) == Direction::kReverse) continue;
    delivered +=
        flows.delivered(analyzer::slot_of(leg), {cluster.now() - 15s, cluster.now() - 10s});
  }
  EXPECT_GT(delivered, 150);
  expect_missing_probes_excused();
}

TEST_P(LookAlikes, AnAgentFreezesUntilItsQueueOverflows) {
  cluster.freeze_agent("gpu-04", true);
  cluster.run_for(15s);
  cluster.freeze_agent("gpu-04", false);
  expect_missing_probes_excused({"host_stall gpu-04"});
  const api::Status now = status();
  EXPECT_THAT(now.warnings(), Contains(HasSubstr("stalled on gpu-04")));
  EXPECT_THAT(now.warnings(), Contains(HasSubstr("overflowed on gpu-04:eth0 and gpu-04:eth1")));
}

TEST_P(LookAlikes, ASlowHostOverrunsAgainAndAgain) {
  cluster.network.queue_depth = 12;
  for (int round = 0; round < 40; ++round) {
    cluster.freeze_agent("gpu-04", true);
    cluster.run_for(400ms);
    cluster.freeze_agent("gpu-04", false);
    cluster.run_for(300ms);
  }
  expect_missing_probes_excused();
}

TEST_P(LookAlikes, TheCollectorIsDown) {
  cluster.kill_collector();
  cluster.run_for(100s);
  cluster.start_collector();
  cluster.run_for(20s);
  EXPECT_THAT(cluster.verdicts(), IsEmpty());
  EXPECT_EQ(status().hosts_reporting(), 4U);
  EXPECT_EQ(status().flows_traced(), status().flows());
}

TEST_P(LookAlikes, ARestartedCollectorDoesNotReviveADeadAgent) {
  cluster.kill_agent("gpu-01");
  cluster.run_for(50s);
  cluster.kill_collector();
  cluster.start_collector();
  cluster.run_for(20s);
  EXPECT_EQ(status().agents(0).state(), "silent");
  EXPECT_EQ(cluster.open().size(), 1U);
}

TEST_P(LookAlikes, EveryLinkLosesALittle) {
  cluster.network.background = 1e-3;
  cluster.run_for(40s);
  EXPECT_GT(status().probes_lost(), 100U);
  EXPECT_THAT(cluster.verdicts(), IsEmpty());
  EXPECT_EQ(status().verdict(), "unexplained_loss");
}

TEST_P(LookAlikes, ALinkDropsEverythingForASecond) {
  cluster.break_link("leaf-0:swp50", 1);
  cluster.run_for(1s);
  cluster.heal();
  cluster.run_for(30s);
  EXPECT_GT(status().probes_lost(), 10U);
  EXPECT_THAT(cluster.verdicts(), IsEmpty());
}

TEST_P(LookAlikes, OneFlowIsDroppedAndItsPathIsNot) {
  const Leg leg = cluster.collector().planner().flows().list().back()->flow.legs[0];
  cluster.network.losses[link_into(leg.to)] = [leg](const Network::Packet& packet) {
    return packet.from == leg.from && packet.source_port == leg.source_port ? 1 : 0;
  };
  cluster.run_for(40s);
  EXPECT_THAT(
      status().warnings(),
      Contains(HasSubstr(fmt::format("those from {} to {}", cluster.topology.port_name(leg.from),
                                     cluster.topology.port_name(leg.to)))));
  EXPECT_GT(status().probes_lost(), 50U);
  EXPECT_THAT(cluster.verdicts(), IsEmpty());
}

}  // namespace
}  // namespace fabricscope::testing
