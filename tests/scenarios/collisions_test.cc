// Flows that a hash has put on one link, and the queues that only resemble that.
#include "analyzer/job_paths/connections.h"
#include "tests/scenarios/counted_fabric.h"
#include "tests/sim/job_traffic.h"

namespace fabricscope::sim {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Two leaves, each with four hosts of one NIC and four uplinks. Host N of the first sends to host N
// of the second.
class Collisions : public CountedFabric {
 protected:
  Collisions() : CountedFabric(build({Shape::kTwoTier, 8, 1, 1, 8})) {
    job.set_id("train");
    job.add_hosts("gpu-[01-08]");
  }

  static std::string sender(int host) { return fmt::format("gpu-{:02}:eth0", host); }
  static std::string receiver(int host) { return sender(host + 4); }
  Route route(int host, uint32_t port) {
    return sim.route(sim.port_named(sender(host)), sim.port_named(receiver(host)), port);
  }

  void send(int host, const std::string& by) {
    api::JobDeclaration::Flow& flow = *job.add_flows();
    flow.set_src(sender(host));
    flow.set_dst(receiver(host));
    for (flow.set_source_port(50000); route(host, flow.source_port()).links[1] != link(by);)
      flow.set_source_port(flow.source_port() + 1);
    ASSERT_TRUE(sim.declare(job));
  }
  // The same, as only the hosts' queue pairs tell it.
  void connect(int host, const std::string& by) {
    uint32_t number = 100 * host;
    while (route(host, analyzer::roce_source_port(number, 7000)).links[1] != link(by)) ++number;
    ASSERT_TRUE(sim.declare(job));
    for (const auto& [end, own, peer] :
         {std::tuple(host, number, 7000U), {host + 4, 7000U, number}}) {
      wire::JobReport report;
      report.set_agent(fmt::format("gpu-{:02}", end));
      report.set_lists_queue_pairs(true);
      wire::ProcessReport& process = *report.add_processes();
      process.set_job("train");
      process.set_pid(100);
      wire::QueuePair& pair = *process.add_queue_pairs();
      pair.set_nic("eth0");
      pair.set_number(own);
      pair.set_peer_number(peer);
      queue_pairs.push_back(report);
    }
  }
  void run(Duration duration) {
    for (; duration > 0s; duration -= 10s) {
      for (wire::JobReport report : queue_pairs) {
        report.set_at_us(to_micros(sim.now()));
        report.set_sent_at_us(report.at_us());
        sim.report_jobs(report);
      }
      sim.run_for(10s);
    }
  }

  // The link has this load, and the senders 40% each.
  void queue_up(double load) {
    sim.counters().set_load(link(crowded), load);
    queue = sim.inject({.kind = FaultKind::kLatency, .at = sim.link(crowded), .delay = 400us});
    run(100s);
  }

  const std::string crowded = "leaf-0:swp5";
  api::JobDeclaration job;
  std::vector<wire::JobReport> queue_pairs;
  FaultId queue{};
};

TEST_F(Collisions, AreNamedWithTheirFlowsAndCostAndEndWithThePlannedPorts) {
  send(1, crowded);
  send(2, crowded);
  send(3, "leaf-0:swp6");
  queue_up(0.8);
  ASSERT_THAT(sim.verdicts(), ElementsAre(on_link("flow_collision", crowded)));
  EXPECT_THAT(incident().summary(), HasSubstr("2 flows of job train collide on leaf-0:swp5->"));
  EXPECT_THAT(incident().affected_jobs(), ElementsAre("train"));
  EXPECT_THAT(told(), HasSubstr(fmt::format("gpu-02:eth0 to gpu-06:eth0 from port {} (job train)",
                                            job.flows(1).source_port())));
  EXPECT_THAT(told(), ::testing::Not(HasSubstr("gpu-03")));
  EXPECT_THAT(told(), HasSubstr("each takes 2.0 times as long"));
  // Two or three of three flows, each with a chance of a quarter: 10/64.
  EXPECT_THAT(told(), HasSubstr("2 or more 16% of the time, so chance explains it"));

  api::PortPlanRequest request;
  request.set_job("train");
  const api::PortPlan plan = sim.plan_ports(request).value();
  EXPECT_THAT(plan.summary(), HasSubstr("50% sooner than with their present ports"));
  EXPECT_EQ(most_on_a_trunk(flows_by_trunk(sim, plan.flows())), 1);
  job.clear_hosts();
  for (int at = 0; at < 3; ++at)
    job.mutable_flows(at)->set_source_port(plan.flows(at).source_port());
  ASSERT_TRUE(sim.declare(job));
  sim.heal(queue);
  expect_resolved(3min);
  EXPECT_EQ(incident().kind(), "flow_collision");
}

TEST_F(Collisions, ExplainMarksAndSayWhenChanceDoesNot) {
  for (int flow = 0; flow < 8; ++flow) send(1 + flow % 4, crowded);
  sim.counters().set_load(link(crowded), 1);
  for (int host = 1; host <= 4; ++host) sim.counters().set_load(link(sender(host)), 0.25);
  port(crowded).per_second[Metric::TX_ECN_MARKS] = share_of(crowded, 0.5);
  run(220s);
  ASSERT_THAT(sim.verdicts(), ElementsAre(on_link("flow_collision", crowded)));
  EXPECT_THAT(told(), HasSubstr("each takes 4.0 times as long"));
  EXPECT_THAT(told(), HasSubstr("chance does not explain it"));
}

TEST_F(Collisions, AreFoundFromQueuePairsWhereBytesBearThemOut) {
  connect(1, crowded);
  connect(2, crowded);
  queue_up(0.8);
  ASSERT_THAT(sim.verdicts(), ElementsAre(on_link("flow_collision", crowded)));
  EXPECT_THAT(told(), ::testing::ContainsRegex("each takes (1.[89]|2.0) times as long"));
}

TEST_F(Collisions, AreNotAQueueWhoseSecondFlowCarriesOnlyAcknowledgements) {
  connect(1, crowded);
  connect(2, crowded);
  queue_up(0.4);
  EXPECT_THAT(sim.verdicts(), ElementsAre(on_link("latency", crowded)));
}

TEST_F(Collisions, AreNotAQueueWithOneFlowOrWithTwoOfOneNic) {
  send(1, crowded);
  send(1, crowded);
  send(2, "leaf-0:swp6");
  queue_up(0.4);
  EXPECT_THAT(sim.verdicts(), ElementsAre(on_link("latency", crowded)));
}

TEST_F(Collisions, AreNotAQueueOfOtherTraffic) {
  send(1, crowded);
  send(2, crowded);
  for (const int host : {1, 2}) sim.counters().set_load(link(sender(host)), 0.05);
  queue_up(1);
  EXPECT_THAT(sim.verdicts(), ElementsAre(on_link("latency", crowded)));
}

TEST_F(Collisions, AreNotAQueueOnALinkThatIsNearlyIdle) {
  send(1, crowded);
  send(2, crowded);
  for (const int host : {1, 2}) sim.counters().set_load(link(sender(host)), 0.005);
  queue_up(0.01);
  EXPECT_THAT(sim.verdicts(), ElementsAre(on_link("latency", crowded)));
}

TEST_F(Collisions, AreNotAnEvenSpreadOverTooFewLinks) {
  for (const char* spare : {"leaf-0:swp7", "leaf-0:swp8"})
    sim.inject({.kind = FaultKind::kDown, .at = sim.cable(spare)});
  run(60s);
  for (int host = 1; host <= 4; ++host) send(host, host <= 2 ? crowded : "leaf-0:swp6");
  queue_up(0.8);
  EXPECT_THAT(sim.verdicts(), ::testing::Contains(::testing::StartsWith("latency")));
  EXPECT_THAT(sim.verdicts(),
              ::testing::Each(::testing::Not(::testing::StartsWith("flow_collision"))));
}

TEST_F(Collisions, RaiseNothingWithoutAQueue) {
  send(1, crowded);
  send(2, crowded);
  sim.counters().set_load(link(crowded), 0.8);
  expect_quiet(100s);
}

TEST_F(Collisions, FlowsThatCannotBeAreRefused) {
  send(1, crowded);
  job.mutable_flows(0)->set_dst("gpu-05:eth9");
  EXPECT_THAT(sim.declare(job).error().message,
              ::testing::StartsWith("flow 1: the topology gives gpu-05 no port"));
  job.mutable_flows(0)->set_dst(receiver(1));
  job.set_id("other");
  job.clear_hosts();
  EXPECT_EQ(sim.declare(job).error().message, "no job other is running; give its hosts too");
}

}  // namespace
}  // namespace fabricscope::sim
