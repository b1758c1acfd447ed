// The same faults page, or do not, by the jobs that they hurt and the capacity that they leave.
#include "tests/on_call/training.h"
#include "tests/scenarios/counted_fabric.h"

namespace fabricscope::sim {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// Eight hosts. Each pair has a leaf, with swp9 to swp16 as its uplinks.
class Severity : public CountedFabric {
 protected:
  std::vector<std::string> severities() const {
    std::vector<std::string> all;
    for (const api::Incident& it : sim.open()) all.push_back(it.severity());
    return all;
  }
  api::Impact impact() const { return sim.open().at(0).impact(); }
  void cut(const std::string& port) {
    sim.inject({.kind = FaultKind::kDown, .at = sim.cable(port)});
  }
  std::vector<std::string> uplinks() const {
    std::vector<std::string> names;
    const Topology& topology = sim.topology();
    for (const PortId it : topology.device(topology.owner(sim.port_named(uplink))).ports) {
      if (!topology.is_nic(far_end(it))) names.push_back(topology.port_name(it));
    }
    return names;
  }
  void time_out(const std::string& job) {
    wire::JobReport report;
    report.set_agent("gpu-01");
    wire::LogEvent& event = *report.add_events();
    event.set_job(job);
    event.set_host("gpu-01");
    event.set_count(1);
    event.mutable_completion_error()->set_status(12);
    event.mutable_completion_error()->set_hca("eth0");
    sim.report_jobs(report);
    sim.run_for(5s);
  }
};

TEST_F(Severity, WithNoSchedulerAGraveFaultPages) {
  sim.inject({.at = sim.link("gpu-01:eth0"), .loss = 0.05});
  sim.run_for(30s);
  EXPECT_THAT(severities(), ElementsAre("page"));
  EXPECT_THAT(impact().reason(), HasSubstr("no scheduler says what runs"));
  EXPECT_FALSE(impact().has_jobs_hurt());
}

TEST_F(Severity, AFaultOnAnIdleHostWaitsUntilAJobComesAndThenOutlastsIt) {
  schedule(sim, {{"1", {"gpu-05", "gpu-07"}}});
  sim.inject({.at = sim.link("gpu-01:eth0"), .loss = 0.05});
  sim.run_for(30s);
  EXPECT_THAT(severities(), ElementsAre("ticket"));
  EXPECT_EQ(incident().base_severity(), "page");
  EXPECT_TRUE(impact().has_jobs_hurt());

  schedule(sim, {{"1", {"gpu-05", "gpu-07"}}, {"2", {"gpu-01", "gpu-02", "gpu-03"}}});
  sim.run_for(3s);
  EXPECT_THAT(severities(), ElementsAre("page"));
  EXPECT_EQ(impact().reason(), "It has been in the way of job 2, or may have been.");
  EXPECT_EQ(std::tuple(impact().jobs_hurt(), impact().job_hosts(), impact().hosts()),
            std::tuple(1, 3, 1));

  schedule(sim, {{"1", {"gpu-05", "gpu-07"}}});
  sim.run_for(3min);
  EXPECT_THAT(severities(), ElementsAre("page"));
  EXPECT_EQ(impact().jobs_hurt(), 0);
}

TEST_F(Severity, ASchedulerThatFailsClearsNothing) {
  schedule(sim, {{"1", {"gpu-05", "gpu-07"}}});
  sim.inject({.at = sim.link("gpu-01:eth0"), .loss = 0.05});
  sim.run_for(30s);
  sim.collector().follow_scheduler(sim.now(), "slurm", fail("squeue hangs"));
  sim.run_for(3s);
  EXPECT_THAT(severities(), ElementsAre("page"));
}

TEST_F(Severity, UplinksThatAreDownPageOnceLessThanHalfIsLeft) {
  const std::vector<std::string> ports = uplinks();
  const size_t half = ports.size() / 2;
  for (size_t at = 0; at < half; ++at) cut(ports[at]);
  sim.run_for(4min);
  EXPECT_THAT(severities(), AllOf(SizeIs(half), Each("ticket")));
  EXPECT_EQ(std::pair(impact().capacity_at(), impact().capacity_left()),
            std::pair(std::string("leaf-0"), 0.5));

  const FaultId last = sim.inject({.kind = FaultKind::kDown, .at = sim.cable(ports[half])});
  sim.run_for(90s);
  EXPECT_THAT(severities(), AllOf(SizeIs(half + 1), Each("page")));
  EXPECT_THAT(impact().reason(), HasSubstr("leaf-0 has 38% of its uplink capacity left"));

  sim.heal(last);
  sim.run_for(5min);
  EXPECT_THAT(severities(), AllOf(SizeIs(half), Each("ticket")));
}

TEST_F(Severity, ASlowPortCostsOnlyItsShare) {
  set_speed(uplink, 100);
  sim.run_for(2min);
  EXPECT_THAT(severities(), ElementsAre("ticket"));
  EXPECT_DOUBLE_EQ(impact().capacity_left(), 1 - 0.75 / static_cast<double>(uplinks().size()));
}

TEST_F(Severity, ManyIdleHostsWithBrokenLinksAreAnOutage) {
  schedule(sim, {{"1", {"gpu-07", "gpu-08"}}});
  for (const char* nic : {"gpu-01:eth0", "gpu-03:eth1", "gpu-05:eth2"}) cut(nic);
  sim.run_for(1min);
  EXPECT_THAT(severities(), AllOf(SizeIs(3), Each("ticket")));
  cut("gpu-06:eth3");
  sim.run_for(1min);
  EXPECT_THAT(severities(), AllOf(SizeIs(4), Each("page")));
}

TEST_F(Severity, FaintLossPagesOnlyWhenAJobSuffersFromIt) {
  schedule(sim, {{"1", {"gpu-01", "gpu-03"}}});
  sim.inject({.at = sim.link("gpu-01:eth0"), .loss = 0.003});
  sim.run_for(2min);
  EXPECT_THAT(severities(), ElementsAre("ticket"));
  time_out("1");
  EXPECT_THAT(severities(), ElementsAre("page"));
  EXPECT_EQ(impact().reason(), "Job 1 suffers from it.");
  sim.run_for(6min);
  EXPECT_THAT(severities(), ElementsAre("page"));
}

TEST_F(Severity, SoDoesAQueueThatOverflows) {
  schedule(sim, {{"1", {"gpu-01", "gpu-03"}}});
  sim.counters().set_load(link("leaf-0:swp1"), 0.99);
  port("leaf-0:swp1").per_second[Metric::TX_DISCARDS] = share_of("leaf-0:swp1", 0.03);
  sim.inject({.at = sim.link("leaf-0:swp1"), .loss = 0.03});
  sim.run_for(90s);
  EXPECT_EQ(incident().kind(), "congestion");
  EXPECT_THAT(severities(), ElementsAre("ticket"));
  time_out("1");
  EXPECT_THAT(severities(), ElementsAre("page"));
}

// `on_call_bench day` runs a whole one.
class HealthyTraining : public ::testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(WithPfc, HealthyTraining, ::testing::Bool());

TEST_P(HealthyTraining, PagesNobodyAndAFaultAmidItDoes) {
  Simulation sim({.fabric = {Shape::kTwoTier, 32, 1, 4}, .counters = CounterOptions()});
  sim.run_for(150s);
  Training training(sim, GetParam(), 3);
  auto seen = training.run_for(16min);
  EXPECT_THAT(seen["page"], IsEmpty());
  EXPECT_GT(seen["ticket"].size() + seen["info"].size(), 0) << "the fabric was not full";
  sim.inject({.at = sim.link("gpu-02:eth1"), .loss = 0.05});
  EXPECT_THAT(training.run_for(40s)["page"], SizeIs(1));
}

}  // namespace
}  // namespace fabricscope::sim
