// Jobs on a probed fabric: which incidents are in their way, and whether it is the network.
#include <fmt/core.h>

#include "analyzer/job_paths/connections.h"
#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/job_paths/network_verdict.h"
#include "analyzer/live_jobs/job_book.h"
#include "analyzer/probing/leaf_groups.h"
#include "common/counters/vocabulary.h"
#include "tests/sim/fabrics.h"
#include "tests/sim/storm.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// Hosts 1 and 2 are under leaves 0 and 2, and hosts 3 and 4 under leaves 1 and 3.
class JobsOnTheFabric : public ::testing::Test {
 protected:
  explicit JobsOnTheFabric(
      const ClusterOptions& options = {.rule = wire::SourcePorts::RULE_FLOW_LABEL})
      : cluster(options) {}

  struct Pair {
    std::string nic;
    uint32_t number;
    uint32_t peer_number;
  };

  void list_queue_pairs(const std::string& host, const std::vector<Pair>& pairs) {
    wire::JobReport report;
    report.set_lists_queue_pairs(true);
    wire::ProcessReport& process = *report.add_processes();
    process.set_job("a");
    process.set_pid(100);
    for (const Pair& it : pairs) {
      wire::QueuePair& pair = *process.add_queue_pairs();
      pair.set_nic(it.nic);
      pair.set_number(it.number);
      pair.set_peer_number(it.peer_number);
    }
    cluster.report_jobs(host, report);
  }

  // Job a, with one connection from gpu-01:eth0 to gpu-03:eth0. Returns its way there.
  std::vector<LinkId> connect() {
    cluster.declare_job("a", "gpu-01,gpu-03");
    list_queue_pairs("gpu-01", {{"eth0", 291, 1110}, {"eth0", 77, 77}});
    list_queue_pairs("gpu-03", {{"eth0", 1110, 291}});
    cluster.run_for(15s);
    return cluster.network.links_taken(nic("gpu-01:eth0"), nic("gpu-03:eth0"),
                                       analyzer::roce_source_port(291, 1110));
  }

  // Job a, a rank on each host, takes four steps a second. Rank 2 computes for `late` longer.
  void train(Duration duration, Duration late = {}, Duration transfer = 50ms) {
    for (const Time end = cluster.now() + duration; cluster.now() < end; step_ += 4) {
      cluster.run_for(1s);
      for (uint32_t rank = 0; rank < 4; ++rank) {
        wire::JobReport report;
        wire::ProcessReport& process = *report.add_processes();
        process.set_job("a");
        process.set_pid(100);
        process.set_rank(rank);
        wire::Timings& steps = *process.add_timings();
        steps.set_type("step");
        steps.set_rank(rank);
        steps.set_ranks(4);
        for (int at = 0; at < 4; ++at) {
          steps.add_sequences(at == 0 ? step_ : 1);
          steps.add_bytes(0);
          steps.add_durations_us((transfer + (rank == 2 ? Duration() : late)).count());
          steps.add_ages_ms(750 - 250 * at);
          steps.add_step_us((100ms + late + transfer).count());
        }
        cluster.report_jobs(fmt::format("gpu-{:02}", rank + 1), report);
      }
    }
  }

  void log_error(uint32_t status) {
    wire::JobReport report;
    wire::LogEvent& event = *report.add_events();
    event.set_job("a");
    event.set_host("gpu-01");
    event.set_pid(100);
    event.set_count(1);
    wire::LogEvent::CompletionError& error = *event.mutable_completion_error();
    error.set_status(status);
    error.set_hca("eth0");
    error.set_remote_gid("::ffff:" + cluster.topology.port(nic("gpu-03:eth0")).address->text());
    cluster.report_jobs("gpu-01", report);
    cluster.run_for(2s);
  }

  // From now on gpu-01:eth0 sends ten million packets a report, and counts so much of `metric`.
  void count(Metric::Id metric, uint64_t each_report) {
    cluster.on_report = [=](wire::Report& report) {
      if (report.agent() != "gpu-01") return;
      wire::CounterReport& counters = *report.add_counters();
      counters.set_source("eth0");
      wire::PortPeriod& period = *counters.add_ports();
      period.set_port("eth0");
      period.set_from_us(report.start_us());
      period.set_to_us(report.end_us());
      period.set_counted(bit_of(metric) | bit_of(Metric::TX_PACKETS));
      period.add_keys(MetricKey(Metric::TX_PACKETS).code());
      period.add_counts(10'000'000);
      if (each_report == 0) return;
      period.add_keys(MetricKey(metric).code());
      period.add_counts(each_report);
    };
  }

  api::Incident break_until_incident(LinkId link) {
    cluster.break_link(cluster.topology.port_name(from_port(link)), 0.3);
    EXPECT_LT(cluster.run_until_incident(30s), 30s);
    cluster.run_for(1s);
    return cluster.open().at(0);
  }

  uint64_t packets_in(Duration duration, Duration late) {
    const uint64_t before = cluster.network.packets_from[nic("gpu-01:eth0")];
    train(duration, late);
    return cluster.network.packets_from[nic("gpu-01:eth0")] - before;
  }

  PortId nic(const std::string& name) const { return port_named(cluster.topology, name); }
  LinkId link(const std::string& from) const { return link_from(cluster.topology, from); }
  const api::JobNetwork& network(const std::string& job = "a") const {
    return cluster.network_of(job);
  }
  std::string told() const { return network().DebugString(); }

  Cluster cluster;

 private:
  int64_t step_ = 0;
};

TEST_F(JobsOnTheFabric, IsClearedOnlyWithProbesFromEveryHost) {
  cluster.declare_job("a", "gpu-[01-04]");
  cluster.declare_job("alone", "gpu-01");
  cluster.declare_job("abroad", "gpu-01,gpu-02,elsewhere");
  cluster.run_for(2s);
  EXPECT_EQ(network().verdict(), "unknown") << told();
  cluster.run_for(25s);
  ASSERT_EQ(network().verdict(), "cleared") << told();
  EXPECT_EQ(network().links(), 48U);
  EXPECT_GE(network().links_covered(), 44U);
  EXPECT_GT(network().faintest_loss(), 0);
  EXPECT_EQ(network().nics_counted(), 0U);
  EXPECT_EQ(network("alone").verdict(), "unknown");
  EXPECT_EQ(network("abroad").summary(), "The topology lacks elsewhere.");

  cluster.cut_off_agent("gpu-02", true);
  cluster.run_for(30s);
  EXPECT_EQ(network().verdict(), "unknown");
  EXPECT_THAT(network().summary(), HasSubstr("gpu-02"));
}

TEST_F(JobsOnTheFabric, AFaultAffectsThoseThatItCanTouchWhileItLasts) {
  cluster.declare_job("a", "gpu-01,gpu-03");
  cluster.declare_job("beside", "gpu-02,gpu-04");
  cluster.declare_job("alone", "gpu-01");
  cluster.declare_job("over", "gpu-01,gpu-04");
  cluster.run_for(5s);
  cluster.declare_job("over", "gpu-01,gpu-04", true);
  cluster.run_for(20s);
  const api::Incident incident = break_until_incident(link("gpu-01:eth0"));
  EXPECT_THAT(incident.affected_jobs(), ElementsAre("a"));
  EXPECT_EQ(network().verdict(), "implicated");
  EXPECT_THAT(network().incidents(), ElementsAre(incident.id()));
  EXPECT_THAT(network().summary(), HasSubstr("is in its way"));
  cluster.run_for(5s);
  EXPECT_EQ(network("beside").verdict(), "cleared") << network("beside").DebugString();
  EXPECT_NE(network("over").verdict(), "implicated");

  cluster.declare_job("late", "gpu-01,gpu-02");
  cluster.restart_analyzer();
  EXPECT_THAT(cluster.examine("a").summary(), HasSubstr("not been worked out"));
  cluster.run_for(2s);
  EXPECT_THAT(cluster.open().at(0).affected_jobs(), ElementsAre("a", "late"));
}

TEST_F(JobsOnTheFabric, ASpineIsInTheWayOfJobsThatLeaveTheirLeaves) {
  cluster.declare_job("a", "gpu-01,gpu-02");
  cluster.declare_job("wide", "gpu-01,gpu-03");
  list_queue_pairs("gpu-01", {{"eth0", 5, 6}});
  list_queue_pairs("gpu-02", {{"eth0", 6, 5}});
  cluster.run_for(20s);
  cluster.break_switch("spine-1", 0.3);
  cluster.run_for(20s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("packet_loss spine-1"));
  EXPECT_THAT(cluster.open()[0].affected_jobs(), ElementsAre("wide"));
  EXPECT_EQ(network("wide").verdict(), "implicated");
  EXPECT_EQ(network().verdict(), "cleared") << told();
}

TEST_F(JobsOnTheFabric, AStoppedAgentIsToldOfAndBlamesNoNetwork) {
  cluster.declare_job("a", "gpu-01,gpu-03");
  cluster.declare_job("beside", "gpu-02,gpu-04");
  cluster.run_for(15s);
  cluster.kill_agent("gpu-03");
  cluster.run_for(45s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("agent_silent gpu-03"));
  EXPECT_THAT(cluster.open()[0].affected_jobs(), ElementsAre("a"));
  EXPECT_EQ(network().verdict(), "unknown") << told();
  EXPECT_EQ(network("beside").verdict(), "cleared") << network("beside").DebugString();
}

TEST_F(JobsOnTheFabric, AFaultThatItOnlyMayMeetIsNotHeldAgainstUsualTransfers) {
  cluster.declare_job("a", "gpu-[01-04]");
  cluster.declare_job("untimed", "gpu-[01-04]");
  train(15s);
  cluster.break_link("leaf-0:swp49", 0.3);
  train(10s);
  ASSERT_THAT(cluster.open(), SizeIs(1));
  EXPECT_THAT(cluster.open()[0].affected_jobs(), ElementsAre("a", "untimed"));
  EXPECT_EQ(network().verdict(), "unknown") << told();
  EXPECT_THAT(network().summary(), HasSubstr("as fast as they have been"));
  EXPECT_EQ(network("untimed").verdict(), "implicated");
  EXPECT_THAT(network("untimed").summary(), HasSubstr("may go"));
}

TEST_F(JobsOnTheFabric, ASlowRankGetsBurstsUntilTheNetworkIsCleared) {
  cluster.declare_job("a", "gpu-[01-04]");
  train(5s);
  const uint64_t routine = packets_in(5s, {});
  train(8s, 80ms);
  ASSERT_EQ(cluster.evidence().jobs().jobs().at("a").verdict(), jobs::Verdict::kStraggler);
  EXPECT_GT(packets_in(5s, 80ms), 2 * routine);
  EXPECT_EQ(network().verdict(), "cleared") << told();
  train(28s, 80ms);
  EXPECT_LT(network().faintest_loss(), 0.003) << told();
  EXPECT_LT(packets_in(5s, 80ms), routine * 3 / 2);
  EXPECT_EQ(network().verdict(), "cleared") << told();
}

TEST_F(JobsOnTheFabric, SlowTransfersImplicateItOnlyWhereProbesQueueToo) {
  cluster.network.timestamps = wire::NicReport::TIMESTAMPS_KERNEL;
  cluster.declare_job("a", "gpu-[01-04]");
  train(15s);
  train(12s, {}, 150ms);
  EXPECT_EQ(network().verdict(), "unknown") << told();
  EXPECT_THAT(network().summary(), HasSubstr("Its transfers are slow"));
  cluster.network.extra_ns[link("leaf-0:swp49")] = 20'000'000;
  train(4s, {}, 150ms);
  EXPECT_EQ(network().verdict(), "implicated") << told();
  EXPECT_THAT(network().summary(), HasSubstr("leaf-0:swp49->"));
}

TEST_F(JobsOnTheFabric, SlowTransfersHaveAnIncidentOnlyUntilOneOfTheFabricExplainsThem) {
  cluster.declare_job("a", "gpu-[01-04]");
  train(12s);
  train(36s, {}, 150ms);
  ASSERT_THAT(cluster.open(), SizeIs(1));
  EXPECT_EQ(cluster.open()[0].kind(), "straggler");
  cluster.break_link("leaf-0:swp49", 0.3);
  train(15s, {}, 150ms);
  ASSERT_THAT(cluster.open(), SizeIs(1));
  EXPECT_EQ(cluster.open()[0].kind(), "packet_loss");
}

TEST_F(JobsOnTheFabric, RetransmissionsSpeakWhereProbesAreClean) {
  cluster.declare_job("a", "gpu-01,gpu-03");
  cluster.declare_job("beside", "gpu-02,gpu-04");
  count(Metric::RETRANSMITS, 0);
  cluster.run_for(27s);
  EXPECT_EQ(network().verdict(), "cleared") << told();
  EXPECT_EQ(network().nics_counted(), 1U);
  count(Metric::RETRANSMITS, 2);
  cluster.run_for(15s);
  EXPECT_EQ(network().verdict(), "unknown") << told();
  count(Metric::RETRANSMITS, 500);
  cluster.run_for(15s);
  EXPECT_EQ(network().verdict(), "implicated") << told();
  EXPECT_THAT(network().summary(), HasSubstr("gpu-01:eth0 counted"));
  EXPECT_EQ(network("beside").verdict(), "cleared");
}

TEST_F(JobsOnTheFabric, PausesOnItsOwnNicImplicateIt) {
  cluster.declare_job("a", "gpu-01,gpu-03");
  count(Metric::RX_PFC_MICROSECONDS, 1000);
  cluster.run_for(27s);
  EXPECT_EQ(network().verdict(), "cleared") << told();
  count(Metric::RX_PFC_MICROSECONDS, 3'000'000);
  cluster.run_for(15s);
  EXPECT_EQ(network().verdict(), "implicated") << told();
  EXPECT_THAT(network().summary(), HasSubstr("paused"));
}

TEST_F(JobsOnTheFabric, QueuePairsNarrowItToThePathsOfItsOwnFlows) {
  const std::vector<LinkId> way = connect();
  EXPECT_EQ(network().flows(), 1U);
  EXPECT_EQ(network().flows_probed(), 1U);
  EXPECT_EQ(network().nics(), 2U);
  EXPECT_EQ(network().links(), 8U) << told();

  const LinkId beside =
      way[1] == link("leaf-0:swp49") ? link("leaf-0:swp50") : link("leaf-0:swp49");
  EXPECT_THAT(break_until_incident(beside).affected_jobs(), IsEmpty());
  EXPECT_NE(network().verdict(), "implicated");
  cluster.break_link(cluster.topology.port_name(from_port(way[2])), 0.3);
  cluster.run_for(10s);
  ASSERT_THAT(cluster.open(), SizeIs(2));
  EXPECT_THAT(cluster.open()[1].affected_jobs(), ElementsAre("a"));
  EXPECT_THAT(network().summary(), HasSubstr("is in its way"));
}

TEST_F(JobsOnTheFabric, QueuePairsThatAreNumberedAlikeAreNotGuessedAt) {
  cluster.declare_job("a", "gpu-[01-04]");
  list_queue_pairs("gpu-01", {{"eth0", 10, 11}, {"eth1", 20, 21}, {"eth1", 30, 30}});
  list_queue_pairs("gpu-02", {{"eth0", 10, 11}, {"eth1", 21, 20}, {"eth1", 30, 30}});
  list_queue_pairs("gpu-03", {{"eth0", 11, 10}});
  list_queue_pairs("gpu-04", {{"eth0", 11, 10}, {"unknown", 21, 20}});
  cluster.run_for(1s);
  const auto found =
      analyzer::find_connections(cluster.evidence(), cluster.evidence().jobs().jobs().at("a"));
  EXPECT_THAT(found.matched,
              ElementsAre(analyzer::JobConnection{nic("gpu-01:eth1"), nic("gpu-02:eth1"),
                                                  analyzer::roce_source_port(20, 21)}));
  EXPECT_EQ(found.unmatched, 6U);
  EXPECT_THAT(found.nics, SizeIs(6));
}

TEST_F(JobsOnTheFabric, UnderSprayingAConnectionTakesEveryWay) {
  cluster.network.spraying = true;
  connect();
  cluster.run_for(45s);
  ASSERT_TRUE(cluster.collector().sprayed());
  cluster.run_for(6s);
  EXPECT_EQ(network().links(), 4U + 16U) << told();
  EXPECT_EQ(network().verdict(), "cleared") << told();
}

TEST_F(JobsOnTheFabric, ATimeoutIsSetBesideTheFaultOnItsPath) {
  const std::vector<LinkId> way = connect();
  const api::Incident incident = break_until_incident(way[1]);
  list_queue_pairs("gpu-03", {{"eth0", 1110, 291}});
  log_error(12);
  list_queue_pairs("gpu-01", {});
  cluster.run_for(5s);
  ASSERT_THAT(network().error_paths(), SizeIs(1));
  const api::JobErrorPath& error = network().error_paths(0);
  EXPECT_EQ(error.src(), "gpu-01:eth0");
  EXPECT_EQ(error.dst(), "gpu-03:eth0");
  EXPECT_TRUE(error.exact());
  EXPECT_THAT(error.links(), SizeIs(8));
  for (const LinkId it : way) EXPECT_THAT(error.links(), Contains(cluster.topology.link_name(it)));
  EXPECT_GT(error.probes_lost(), 0U);
  EXPECT_THAT(error.incidents(), ElementsAre(incident.id()));
  EXPECT_EQ(network().verdict(), "implicated");
}

TEST_F(JobsOnTheFabric, ATimeoutAloneAccusesNoCable) {
  connect();
  log_error(12);
  cluster.run_for(10s);
  EXPECT_EQ(network().verdict(), "unknown") << told();
  ASSERT_THAT(network().error_paths(), SizeIs(1));
  EXPECT_GT(network().error_paths(0).probes_sent(), 0U);
  EXPECT_THAT(network().error_paths(0).text(), HasSubstr("suggests a setting"));
}

TEST_F(JobsOnTheFabric, ALocalErrorIsNotLaidToAFaultOnItsPath) {
  break_until_incident(connect()[1]);
  log_error(4);
  ASSERT_THAT(network().error_paths(), SizeIs(1));
  EXPECT_THAT(network().error_paths(0).incidents(), IsEmpty());
  EXPECT_THAT(network().error_paths(0).text(), HasSubstr("not of a link"));
}

TEST_F(JobsOnTheFabric, IsPlacedAnewWhenTheTopologyChanges) {
  connect();
  cluster.declare_job("over", "gpu-01,gpu-02");
  cluster.declare_job("beside", "gpu-02,gpu-04");
  break_until_incident(link("gpu-01:eth0"));
  cluster.declare_job("over", "gpu-01,gpu-02", true);
  cluster.heal();
  ASSERT_LT(cluster.run_until_resolved(100s), 100s);

  // Every port gets another id.
  wire::Topology reversed = cluster.topology.to_message();
  std::reverse(reversed.mutable_cables()->begin(), reversed.mutable_cables()->end());
  const uint64_t generation = cluster.evidence().generation();
  cluster.change_topology(must(Topology::from_message(reversed)));
  ASSERT_GT(cluster.evidence().generation(), generation);
  EXPECT_EQ(cluster.examine("a").links(), network().links());
  cluster.run_for(1s);
  EXPECT_EQ(network().verdict(), "unknown") << told();
  EXPECT_EQ(network("over").verdict(), "implicated");

  cluster.run_for(20s);
  EXPECT_EQ(network().flows_probed(), 1U);
  EXPECT_THAT(break_until_incident(link("gpu-03:eth0")).affected_jobs(), ElementsAre("a"));
  EXPECT_EQ(network().verdict(), "implicated");
}

TEST_F(JobsOnTheFabric, NothingOutlastsALogThatIsRolledBack) {
  cluster.declare_job("a", "gpu-01,gpu-03");
  cluster.run_for(2s);
  const int records = cluster.log().records_size();
  cluster.run_for(25s);
  ASSERT_EQ(network().verdict(), "cleared");
  cluster.roll_back_log(records);
  EXPECT_EQ(network().verdict(), "unknown") << told();
}

TEST_F(JobsOnTheFabric, ADyingJobKeepsItsPlaceThroughARestart) {
  connect();
  log_error(12);
  list_queue_pairs("gpu-01", {});
  list_queue_pairs("gpu-03", {});
  cluster.run_for(2s);
  cluster.restart_analyzer();
  EXPECT_THAT(break_until_incident(link("gpu-01:eth1")).affected_jobs(), IsEmpty());
  EXPECT_EQ(network().links(), 8U);
}

TEST_F(JobsOnTheFabric, AnIdThatIsUsedAgainIsAnotherJob) {
  cluster.declare_job("a", "gpu-02,gpu-03");
  cluster.run_for(15s);
  break_until_incident(link("gpu-02:eth0"));
  cluster.declare_job("a", "gpu-02,gpu-03", true);
  cluster.run_for(2s);
  ASSERT_EQ(network().verdict(), "implicated");
  cluster.declare_job("a", "gpu-01,gpu-03");
  log_error(4);
  EXPECT_NE(network().verdict(), "implicated") << told();
}

class JobsOnInfiniband : public JobsOnTheFabric {
 protected:
  JobsOnInfiniband()
      : JobsOnTheFabric({.clos = {.switch_addresses = false},
                         .rule = wire::SourcePorts::RULE_UNKNOWN,
                         .transport = wire::TRANSPORT_INFINIBAND}) {}
};

TEST_F(JobsOnInfiniband, AConnectionHasNoPortAndMayTakeAnyWay) {
  cluster.network.spraying = true;
  connect();
  cluster.declare_job("beside", "gpu-02,gpu-04");
  cluster.run_for(15s);
  EXPECT_EQ(network().flows(), 1U);
  EXPECT_EQ(network().flows_probed(), 1U);
  EXPECT_EQ(network().links(), 4U + 16U);
  EXPECT_EQ(network().verdict(), "cleared") << told();
  EXPECT_THAT(break_until_incident(link("gpu-03:eth0")).affected_jobs(), ElementsAre("a"));
  EXPECT_EQ(network().verdict(), "implicated");
}

TEST(JobFootprint, OnInfinibandNoPossibleLinkIsTooUnlikelyToCount) {
  const Topology topology = make_topology({.spines = 16, .cables = 8});
  const Routes routes(topology);
  const std::vector nics = {port_named(topology, "gpu-01:eth0"),
                            port_named(topology, "gpu-03:eth0")};
  const auto chance = [&](size_t infiniband, const std::string& port) {
    return analyzer::Footprint(
               routes, {.nics = nics, .matched = {{nics[0], nics[1]}}, .infiniband = infiniband},
               {}, false)
        .chance_of(routes, analyzer::Component::link(link_from(topology, port)));
  };
  EXPECT_LT(chance(0, "leaf-0:swp49"), analyzer::kLeastChanceOfMeeting);
  EXPECT_GT(chance(2, "leaf-0:swp49"), analyzer::kLeastChanceOfMeeting);
  EXPECT_EQ(chance(2, "leaf-2:swp49"), 0);
}

// The simulator has no scheduler, so jobs are declared to a second reader of its log.
class JobsOnALargerFabric : public ::testing::Test {
 protected:
  void start(const sim::Options& options) {
    sim.emplace(options);
    sim->on_record = [&](const wire::Record& record) { evidence.apply(record); };
  }

  void declare(const std::string& id, const std::vector<std::string>& hosts) {
    wire::Record record;
    record.set_at_us(to_micros(sim->now()));
    record.mutable_job()->set_id(id);
    record.mutable_job()->set_started_us(record.at_us());
    record.mutable_job()->mutable_hosts()->Assign(hosts.begin(), hosts.end());
    evidence.apply(record);
  }

  void run_for(Duration duration) {
    for (Duration passed{}; passed < duration; passed += 1s) {
      sim->run_for(1s);
      fabric.update(evidence, 1e-7, sim->engine().tracker().tracked());
    }
  }

  const api::JobNetwork& network(const std::string& id) const {
    return fabric.network_of(evidence.jobs().jobs().at(id));
  }

  std::optional<sim::Simulation> sim;
  analyzer::Evidence evidence;
  analyzer::JobFabric fabric;
};

TEST_F(JobsOnALargerFabric, APauseStormReachesTheJobsUnderItsSwitchesAndNoOthers) {
  start({.fabric = {sim::Shape::kTwoTier, 32, 1, 4}, .counters = sim::CounterOptions()});
  sim->run_for(150s);
  declare("origin", {"gpu-01", "gpu-08"});
  declare("neighbour", {"gpu-02", "gpu-07"});
  declare("apart", {"gpu-05", "gpu-06"});
  sim::Storm storm(*sim);
  storm.stall(link_into(sim->port_named("gpu-01:eth0")), 0.98);
  for (const char* nic : {"gpu-02:eth0", "gpu-02:eth1"})
    storm.stall(fabricscope::link_from(sim->port_named(nic)), 0.9);
  run_for(60s);
  ASSERT_THAT(sim->verdicts(), ElementsAre("pfc_storm gpu-01:eth0"));
  api::Incident incident = sim->open().at(0);
  fabric.add_affected_jobs(evidence, incident);
  EXPECT_THAT(incident.affected_jobs(), ElementsAre("neighbour", "origin"));
  EXPECT_THAT(network("neighbour").incidents(), ElementsAre(incident.id()));
  EXPECT_NE(network("apart").verdict(), "implicated");
}

TEST_F(JobsOnALargerFabric, PassingLossCountsOnlyWhereTheJobIsLikelyToGo) {
  start({.fabric = {sim::Shape::kTwoTier, 64, 1, 1, 32}, .noise = sim::Noise::none()});
  sim->warm_up();
  sim->run_for(60s);
  declare("a", {"gpu-01", "gpu-64"});
  const auto after_a_clump_on = [&](const std::string& port) {
    sim->inject({.at = sim->link(port), .loss = 0.5});
    run_for(1s);
    sim->heal();
    run_for(15s);
    return fabric.examine(evidence, evidence.jobs().jobs().at("a"));
  };
  EXPECT_THAT(after_a_clump_on("leaf-0:swp20").summary(), ::testing::Not(HasSubstr("swp20")));
  EXPECT_EQ(network("a").verdict(), "cleared") << network("a").DebugString();
  EXPECT_THAT(after_a_clump_on("gpu-01:eth0").summary(), HasSubstr("were lost"));
  EXPECT_THAT(network("a").summary(), HasSubstr("were lost"));
  EXPECT_THAT(sim->verdicts(), IsEmpty());
}

TEST_F(JobsOnALargerFabric, LossThatGoesOnIsSeenBetweenCountsOfItsProbes) {
  start({.fabric = {sim::Shape::kTwoTier, 64, 1, 1, 32}, .noise = sim::Noise::none()});
  sim->warm_up();
  sim->run_for(60s);
  declare("a", {"gpu-01", "gpu-64"});
  run_for(1s);
  ASSERT_EQ(network("a").verdict(), "cleared");
  sim->inject({.at = sim->link("leaf-0:swp20"), .loss = 0.05});
  sim->run_for(20s);
  fabric.update(evidence, 1e-7, {});  // as if it were no incident yet
  EXPECT_THAT(network("a").summary(), HasSubstr("across leaf-0:swp20->"));
}

TEST_F(JobsOnALargerFabric, AFaultThatItHardlyMeetsKeepsOnlyAStuckJobFromBeingCleared) {
  start({.fabric = {sim::Shape::kTwoTier, 64, 1, 1, 32}, .noise = sim::Noise::none()});
  sim->warm_up();
  sim->run_for(60s);
  stored::Tracked fault;
  api::Incident& incident = *fault.mutable_incident();
  incident.set_id("inc-1");
  incident.set_state("open");
  incident.set_base_severity("page");
  for (const auto& [name, confidence] : {std::pair("gpu-30", 0.995), {"gpu-01", 0.005}}) {
    api::Suspect& suspect = *incident.add_suspects();
    suspect.set_type("host");
    suspect.set_name(name);
    suspect.set_confidence(confidence);
  }
  declare("fine", {"gpu-01", "gpu-64"});
  declare("stuck", {"gpu-01", "gpu-64"});
  wire::Record record;
  record.set_at_us(to_micros(sim->now()));
  wire::JobReport& report = *record.mutable_job_report()->mutable_report();
  report.set_agent("gpu-01");
  report.set_at_us(record.at_us());
  report.set_sent_at_us(record.at_us());
  wire::LogEvent& event = *report.add_events();
  event.set_job("stuck");
  event.set_host("gpu-01");
  event.set_count(1);
  event.mutable_completion_error()->set_status(12);
  evidence.apply(record);
  sim->run_for(1s);
  fabric.update(evidence, 1e-7, {&fault, 1});
  fabric.add_affected_jobs(evidence, incident);
  EXPECT_THAT(incident.affected_jobs(), IsEmpty());
  EXPECT_EQ(network("fine").verdict(), "cleared");
  EXPECT_EQ(network("stuck").verdict(), "unknown");
  EXPECT_THAT(network("stuck").summary(), HasSubstr("inc-1"));
}

TEST(ManyJobsOnTheFabric, TakeTurnsAndAreExaminedWhenAskedFor) {
  Cluster cluster;
  cluster.run_for(25s);
  for (int job = 1000; job < 1200; ++job) cluster.declare_job(std::to_string(job), "gpu-[01-04]");
  cluster.run_for(1s);
  EXPECT_EQ(cluster.network_of("1000").verdict(), "cleared");
  EXPECT_THAT(cluster.network_of("1199").summary(), HasSubstr("not been looked at"));
  EXPECT_EQ(cluster.examine("1199").verdict(), "cleared");
  cluster.run_for(4s);
  EXPECT_EQ(cluster.network_of("1199").verdict(), "cleared");
}

TEST(JobObstacle, AStormKeepsEveryLeafThatItReaches) {
  const Topology topology = make_topology({.hosts = 50, .leaves_per_rail = 50, .cables = 1});
  stored::Tracked storm;
  storm.set_detector("pfc_storm");
  storm.mutable_incident()->add_suspects();
  for (int leaf = 0; leaf < 100; ++leaf) storm.add_covers(fmt::format("leaf-{}", leaf));
  EXPECT_THAT(analyzer::Obstacle(topology, storm).reach, SizeIs(100));
}

TEST(JobObstacle, SuspectsThatAreAllAtFaultDoNotShareTheBlame) {
  const Topology topology = make_topology();
  api::Incident swap;
  for (const char* port : {"gpu-01:eth0", "gpu-03:eth0"}) {
    api::Suspect& suspect = *swap.add_suspects();
    suspect.set_type("link");
    suspect.set_name(topology.cable_name(link_from(topology, port)));
    suspect.set_confidence(1);
  }
  const auto own = analyzer::Component::cable(link_from(topology, "gpu-01:eth0"));
  EXPECT_EQ(analyzer::Obstacle(topology, swap).chance([&](const analyzer::Component& it) {
    return it == own ? 1.0 : 0.0;
  }),
            1);
}

TEST(JobNetworkVerdict, WeighsWhatAFaultDoesAgainstWhatTheJobShows) {
  using jobs::Verdict;
  const auto is_implicated = [](const char* kind, const char* severity, double chance,
                                Verdict shown) {
    api::Incident incident;
    incident.set_kind(kind);
    incident.set_base_severity(severity);
    const analyzer::Obstacle obstacle(Topology(), incident);
    analyzer::LiveJob job;
    job.findings.push_back({.verdict = shown});
    return analyzer::judge_network({job, kStart}, {.nics = {PortId{0}}}, nullptr,
                                   {{&obstacle, chance}}, {})
               .verdict() == "implicated";
  };
  EXPECT_TRUE(is_implicated("black_hole", "page", 0.9, Verdict::kHang));
  EXPECT_FALSE(is_implicated("latency", "ticket", 1, Verdict::kHang));
  EXPECT_TRUE(is_implicated("latency", "ticket", 0.1, Verdict::kSlowNetwork));
  EXPECT_FALSE(is_implicated("packet_loss", "page", 0.1, Verdict::kInconclusive));
  EXPECT_TRUE(is_implicated("congestion", "info", 1, Verdict::kSlowNetwork));
  EXPECT_FALSE(is_implicated("congestion", "info", 1, Verdict::kStraggler));
  EXPECT_FALSE(is_implicated("host_stall", "ticket", 1, Verdict::kSlowNetwork));
}

// Worked out from the definition in Linux's ib_verbs.h.
TEST(RoceSourcePort, FoldsTheProductOfTheTwoNumbers) {
  EXPECT_EQ(analyzer::roce_source_port(17, 18), 0xC000 + 306);
  EXPECT_EQ(analyzer::roce_source_port(0x100, 0x140), 0xC005);        // label 0x14000
  EXPECT_EQ(analyzer::roce_source_port(0x1000, 0x301), 0xD003);       // label 0x01003
  EXPECT_EQ(analyzer::roce_source_port(0x800000, 0x800000), 0xC040);  // label 0x00040
}

TEST(LeafGroups, AgreeWithThePathsOfEveryPairOfNics) {
  for (const sim::Shape shape : sim::kShapes) {
    SCOPED_TRACE(sim::name_of(shape));
    const Topology topology = sim::build({shape, 256});
    const Routes routes(topology);
    std::vector<PortId> nics;
    for (size_t at = 0; at < topology.nics().size(); at += 1 + at % 23)
      nics.push_back(topology.nics()[at]);
    std::map<LinkId, double> loads;
    std::map<DeviceId, double> arrivals;
    for (const PortId from : nics) {
      for (const PortId to : nics) {
        for (const LinkShare& it : routes.paths(from, to).links) {
          if (it.link != fabricscope::link_from(from) && it.link != link_into(to))
            loads[it.link] += it.share / static_cast<double>(nics.size() - 1);
        }
      }
    }
    const analyzer::LeafGroups groups(topology, nics);
    size_t work = 0;
    const std::vector<LinkId> links = groups.links(routes, work);
    EXPECT_EQ(links.size(), loads.size());
    for (const LinkId link : links) {
      ASSERT_TRUE(loads.contains(link)) << topology.link_name(link);
      ASSERT_NEAR(groups.load_on(routes, link), loads[link], 1e-6) << topology.link_name(link);
      arrivals[topology.to_device(link)] += loads[link];
    }
    for (const PortId nic : nics) arrivals.erase(topology.owner(far_end(nic)));
    for (const auto& [device, load] : arrivals)
      ASSERT_NEAR(groups.load_on(routes, device), load, 1e-6) << topology.device(device).name;
  }
}

}  // namespace
}  // namespace fabricscope::testing
