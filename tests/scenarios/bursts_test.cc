// Bursts from the request to the report, with the test in the analyzer's place.
#include "tests/support/log_reader.h"

namespace fabricscope::testing {
namespace {

class Bursts : public ::testing::Test {
 protected:
  Bursts() {
    cluster.run_for(35s);
    flow = *cluster.collector().planner().find(
        FlowId{cluster.collector().plan_for("gpu-01")->probed(0).id()});
    responder = cluster.topology.device(cluster.topology.owner(flow.dst())).name;
  }

  // The first of its two flows does not exist.
  void ask(uint32_t probes) {
    wire::ProbeRequest request;
    request.add_bursts()->set_flow(1);
    request.mutable_bursts(0)->set_probes(probes);
    request.add_bursts()->set_flow(number(flow.id));
    request.mutable_bursts(1)->set_probes(probes);
    cluster.request(request);
  }

  void burst(uint32_t probes, int seconds = 1) {
    for (int second = 0; second < seconds; ++second) {
      ask(probes);
      cluster.run_for(1s);
    }
  }

  static uint32_t burst_probes(const wire::Report& report) {
    uint32_t probes = 0;
    for (const wire::NicReport& nic : report.nics()) probes += nic.burst_probes();
    return probes;
  }

  static std::map<wire::LostProbe::Fate, int> fates(const LogReader& log) {
    std::map<wire::LostProbe::Fate, int> counts;
    for (const wire::Report& report : log.reports()) {
      for (const wire::FlowTrouble& trouble : report.troubles()) {
        for (const wire::LostProbe& lost : trouble.lost()) ++counts[lost.fate()];
      }
    }
    return counts;
  }

  Cluster cluster{{.follow_up = false}};
  Flow flow;
  std::string responder;
};

TEST_F(Bursts, AreReportedEachSecondAndApartFromWhatCameBefore) {
  const LogReader log(cluster);
  burst(5000, 3);
  cluster.run_for(3s);
  const std::vector<wire::Report> reports = log.reports("gpu-01");
  ASSERT_GE(reports.size(), 4U);
  EXPECT_EQ(burst_probes(reports[0]), 0U);
  for (size_t second = 1; second <= 3; ++second) {
    const wire::Report& report = reports[second];
    EXPECT_EQ(Duration(report.end_us() - report.start_us()), 1s);
    EXPECT_NEAR(burst_probes(report), 1000, 25);
    for (int size = 0; size < 3; ++size) EXPECT_NEAR(report.delivered(size), 334, 10);
    EXPECT_GT(report.network_rtt_ns(0), 0U);
    EXPECT_EQ(report.troubles_size(), 0);
  }
}

TEST_F(Bursts, FindFaintLossAndItsDirection) {
  const LogReader log(cluster);
  cluster.network.losses[link_from(flow.dst())] = [&](const Network::Packet& packet) {
    return packet.source_port == flow.legs[1].source_port ? 0.01 : 0;
  };
  burst(1000, 5);
  cluster.run_for(3s);
  auto lost = fates(log);
  EXPECT_NEAR(lost[wire::LostProbe::FATE_ANSWER_LOST], 50, 25);
  EXPECT_EQ(lost.size(), 1U);
}

TEST_F(Bursts, StopInABlackHole) {
  const LogReader log(cluster);
  cluster.break_link(cluster.topology.port_name(flow.src()), 1);
  burst(1000, 3);
  cluster.run_for(3s);
  uint32_t sent = 0;
  for (const wire::Report& report : log.reports("gpu-01")) sent += burst_probes(report);
  EXPECT_NEAR(sent, 128, 5);
}

TEST_F(Bursts, AtAFrozenResponderAreNeverLoss) {
  cluster.network.queue_depth = 64;
  const LogReader log(cluster);
  for (const Duration frozen_for : {100ms, 400ms, 900ms, 3000ms}) {
    burst(1000);
    ask(1000);
    cluster.freeze_agent(responder, true);
    cluster.run_for(frozen_for);
    cluster.freeze_agent(responder, false);
    cluster.run_for(5s - frozen_for);
  }
  cluster.run_for(15s);
  uint32_t excused = 0;
  for (const wire::Report& report : log.reports("gpu-01")) {
    for (const wire::FlowTrouble& trouble : report.troubles()) excused += trouble.excused();
  }
  EXPECT_GT(excused, 100U);
  auto lost = fates(log);
  EXPECT_EQ(lost[wire::LostProbe::FATE_PROBE_LOST] + lost[wire::LostProbe::FATE_ANSWER_LOST], 0);
  for (const api::Incident& incident : cluster.all()) {
    EXPECT_EQ(incident.suspects(0).name(), responder) << incident.kind();
  }
}

TEST_F(Bursts, KeepTheirFlowFromRotatingForAWhile) {
  for (int round = 0; round < 15; ++round) {
    burst(1);
    cluster.run_for(9s);
  }
  EXPECT_NE(cluster.collector().planner().find(flow.id), nullptr);
  cluster.run_for(3min);
  EXPECT_EQ(cluster.collector().planner().find(flow.id), nullptr);
}

}  // namespace
}  // namespace fabricscope::testing
