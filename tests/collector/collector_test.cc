#include "collector/collector.h"

#include "collector/log_keeper.h"
#include "proto/jobs.pb.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::collector {
namespace {

using testing::error_of;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using ::testing::Optional;

// A collector on a real store, with agents played by hand.
class Collecting : public ::testing::Test {
 protected:
  Collecting() { restart(); }

  void restart(const testing::Clos& clos = {}) {
    keeper.reset();
    store.reset();
    store = must(open_sqlite_store(scratch.path() / "collector.db"));
    collector = std::make_unique<Collector>(testing::make_topology(clos), ProbeOptions(),
                                            store->probe_key(), 1);
    keeper.emplace(*collector, *store, 1h);
    must(keeper->restore());
    must(keeper->commit(now));
  }

  static wire::Registration registration(const std::string& host,
                                         wire::Transport transport = wire::TRANSPORT_UDP) {
    wire::Registration made;
    made.set_agent(host);
    made.set_epoch(10);
    for (const char* port : {"eth0", "eth1"}) {
      wire::Nic& nic = *made.add_nics();
      nic.set_port(port);
      nic.set_transport(transport);
      nic.mutable_endpoint()->set_address(IpAddress::parse("198.18.9.9")->bytes());
      nic.mutable_source_ports()->set_first(61000);
      nic.mutable_source_ports()->set_last(65535);
    }
    return made;
  }

  void reload(const testing::Clos& clos) {
    if (auto next = collector->follow_file(now, testing::make_topology(clos))) {
      keeper->start_over(*next);
      collector = std::move(next);
    }
    tick();
  }

  void tick(Duration step = 1s) {
    now += step;
    collector->tick(now);
    must(keeper->commit(now));
  }

  void enrol_all() {
    for (const char* host : {"gpu-01", "gpu-02", "gpu-03", "gpu-04"})
      must(collector->enrol(now, registration(host)));
    tick();
  }

  wire::ReportBatch batch(uint64_t sequence) const {
    wire::ReportBatch made;
    made.set_sent_at_us(to_micros(now));
    wire::Report& report = *made.add_reports();
    report.set_agent("gpu-01");
    report.set_epoch(10);
    report.set_sequence(sequence);
    return made;
  }

  // Reports a trace of gpu-01's flow in which `hops` switches answered, and returns its path.
  Path trace(FlowId id, size_t hops, const std::string& from = "gpu-01") {
    const Flow& flow = *collector->planner().find(id);
    const Topology& topology = collector->topology();
    const Routes routes(topology);
    wire::ReportBatch sent = batch(++traces);
    sent.mutable_reports(0)->set_agent(from);
    wire::Trace& entry = *sent.mutable_reports(0)->add_traces();
    entry.set_flow(number(id));
    std::vector<TraceHop> path;
    while (path.size() < 3) {
      const PathSet ahead = routes.paths(flow.src(), flow.dst(), path);
      const auto next = std::find_if(ahead.links.begin(), ahead.links.end(),
                                     [&](const LinkShare& it) { return it.hop == path.size(); });
      path.emplace_back(to_port(next->link));
      entry.add_hops(path.size() <= hops ? topology.port(to_port(next->link)).address->bytes()
                                         : "");
    }
    collector->ingest(now, sent);
    return flow.leg(Direction::kForward).traced();
  }

  FlowId flow_across_the_spines() const {
    const auto& flows = collector->plan_for("gpu-01")->probed();
    return FlowId{std::find_if(flows.begin(), flows.end(), [](const auto& it) {
                    return it.switches() == 3;
                  })->id()};
  }

  testing::Scratch scratch;
  Time now = testing::kStart;
  uint64_t traces = 0;
  std::unique_ptr<Store> store;
  std::unique_ptr<Collector> collector;
  std::optional<LogKeeper> keeper;
};

TEST_F(Collecting, OnlyTheAgentsConcernedHaveNews) {
  enrol_all();
  EXPECT_EQ(collector->take_news().size(), 4U);
  enrol_all();
  EXPECT_THAT(collector->take_news(), IsEmpty());

  wire::ProbeRequest request;
  request.add_bursts()->set_flow(number(flow_across_the_spines()));
  request.mutable_bursts(0)->set_probes(10);
  collector->request(now, request);
  EXPECT_THAT(collector->take_news(), ::testing::ElementsAre("gpu-01"));
  EXPECT_THAT(collector->take_bursts(now, "gpu-02"), IsEmpty());
  EXPECT_EQ(collector->take_bursts(now, "gpu-01.cluster.example").size(), 1U);
  EXPECT_THAT(collector->take_bursts(now, "gpu-01"), IsEmpty());
}

TEST_F(Collecting, TheLogStatesTheBudgetsAndTheTimeout) {
  enrol_all();
  const std::vector<wire::Record> records = collector->restate(now);
  EXPECT_EQ(records.back().tick().burst_rate_per_nic(), 1000U);
  EXPECT_EQ(records.back().tick().burst_rate(), 5000U);
  EXPECT_EQ(records.at(records.size() - 2).plan().timeout_us(), 500'000U);
}

TEST_F(Collecting, ANewEndpointReachesThePeersPlans) {
  enrol_all();
  wire::Registration moved = registration("gpu-02");
  for (wire::Nic& nic : *moved.mutable_nics()) nic.mutable_endpoint()->set_queue_pair(77);
  must(collector->enrol(now, moved));
  tick();
  const Topology& topology = collector->topology();
  for (const wire::Plan::Flow& entry : collector->plan_for("gpu-01")->probed()) {
    const DeviceId peer = topology.owner(collector->planner().find(FlowId{entry.id()})->dst());
    EXPECT_EQ(entry.peer().queue_pair(), topology.device(peer).name == "gpu-02" ? 77U : 0U);
  }
}

TEST_F(Collecting, ARestartKeepsTheKeyAndThePathsUnlessTheTopologyChanged) {
  enrol_all();
  const FlowId id = flow_across_the_spines();
  const Path path = trace(id, 3);
  const wire::Plan before = *collector->plan_for("gpu-01");
  tick();
  restart();
  EXPECT_EQ(collector->plan_for("gpu-01")->key().secret(), before.key().secret());
  EXPECT_GT(collector->plan_for("gpu-01")->version(), before.version());
  EXPECT_EQ(collector->planner().find(id)->leg(Direction::kForward).traced(), path);
  restart({.spines = 3});
  EXPECT_EQ(collector->planner().find(id), nullptr);
  EXPECT_EQ(collector->plan_for("gpu-01")->probed_size(), 32);
}

TEST_F(Collecting, AReloadKeepsTheFlowsWhoseHopsItStillKnows) {
  enrol_all();
  const FlowId id = flow_across_the_spines();
  trace(id, 3);
  tick();
  const auto addresses = [&] {
    std::vector<std::optional<IpAddress>> heard;
    for (const TraceHop& hop : collector->planner().find(id)->leg(Direction::kForward).hops())
      heard.push_back(collector->topology().port(hop.value()).address);
    return heard;
  };
  const auto before = addresses();
  const uint64_t plan = collector->plan_for("gpu-01")->version();
  reload({.spines = 3});
  ASSERT_NE(collector->planner().find(id), nullptr);
  EXPECT_EQ(addresses(), before);
  EXPECT_GT(collector->plan_for("gpu-01")->version(), plan);

  reload({.switch_addresses = false});
  EXPECT_EQ(collector->planner().find(id), nullptr);
  EXPECT_EQ(collector->plan_for("gpu-01")->probed_size(), 32);
}

TEST_F(Collecting, TopologiesOutlastTheLogThatUsedThem) {
  const uint64_t first = collector->topology_version();
  reload({.spines = 3});
  for (int hour = 0; hour < 3; ++hour) tick(1h);
  ASSERT_EQ(must(store->topologies()).size(), 2);
  EXPECT_NE(must(store->read(0, 1)).records(0).topology().version(), first);
  EXPECT_EQ(must(store->topology(first)).version(), first);
}

TEST_F(Collecting, AnIncompleteTraceNeverReplacesACompleteOne) {
  enrol_all();
  const FlowId id = flow_across_the_spines();
  EXPECT_TRUE(trace(id, 3, "gpu-02").empty()) << "only the leg's own sender can trace it";
  EXPECT_FALSE(trace(id, 1).exact());
  EXPECT_TRUE(trace(id, 3).exact());
  EXPECT_TRUE(trace(id, 1).exact());
}

TEST_F(Collecting, FlowsJoinOnlyNicsThatCanReachEachOther) {
  restart({.leaves_per_rail = 1, .spines = 0});
  for (const char* host : {"gpu-01", "gpu-02"}) must(collector->enrol(now, registration(host)));
  must(collector->enrol(now, registration("gpu-03", wire::TRANSPORT_ROCE)));
  must(collector->enrol(now, registration("gpu-99")));
  tick();
  const Topology& topology = collector->topology();
  EXPECT_EQ(collector->planner().flows().size(), 4 * 16U);
  for (const Planned* planned : collector->planner().flows().list()) {
    EXPECT_EQ(topology.port(planned->flow.src()).name, topology.port(planned->flow.dst()).name);
    EXPECT_NE(topology.owner(planned->flow.src()), topology.owner(planned->flow.dst()));
  }
  EXPECT_THAT(collector->plan_for("gpu-03")->probed(), IsEmpty());
  EXPECT_FALSE(collector->plan_for("gpu-99")->in_topology());
}

TEST_F(Collecting, TwoAgentsCannotShareAName) {
  enrol_all();
  wire::Registration older = registration("gpu-01.cluster.example");
  older.set_epoch(9);
  EXPECT_THAT(error_of(collector->enrol(now, older)), HasSubstr("give each host its own --name"));
  tick(30s);
  const FlowId old_flow = flow_across_the_spines();
  EXPECT_TRUE(collector->enrol(now, older)) << "once the newer one has gone";
  tick();
  EXPECT_EQ(collector->planner().find(old_flow), nullptr) << "peers would refuse its lower epoch";
  EXPECT_EQ(collector->plan_for("gpu-01")->probed_size(), 32);
}

TEST_F(Collecting, MalformedInputIsNamed) {
  wire::Registration backwards = registration("gpu-01");
  EXPECT_EQ(registration_problem(backwards), std::nullopt);
  backwards.mutable_nics(1)->mutable_source_ports()->set_last(5);
  EXPECT_THAT(registration_problem(backwards), Optional(HasSubstr("'eth1' offers source ports")));
  EXPECT_THAT(registration_problem(registration("a\nb")), Optional(HasSubstr("control character")));

  wire::ProbeRequest request;
  request.add_meshes()->add_nics(0);
  EXPECT_THAT(request_problem(request, collector->topology()), Optional(HasSubstr("its seconds")));
  request.mutable_meshes(0)->set_seconds(10);
  EXPECT_EQ(request_problem(request, collector->topology()), std::nullopt);
  request.mutable_meshes(0)->add_nics(1);
  EXPECT_THAT(request_problem(request, collector->topology()),
              Optional(HasSubstr("1 is not a NIC")));
  request.add_widen(48);
  EXPECT_THAT(request_problem(request, collector->topology()), Optional(HasSubstr("no link 48")));

  wire::ReportBatch timeless = batch(1);
  EXPECT_EQ(batch_problem(timeless), std::nullopt);
  timeless.mutable_reports(0)->set_end_us(INT64_MAX);
  EXPECT_THAT(batch_problem(timeless), Optional(HasSubstr("times are impossible")));
  EXPECT_THAT(batch_problem(batch(0)), Optional(HasSubstr("lacks its epoch or sequence")));
  EXPECT_THAT(batch_problem({}), Optional(HasSubstr("no report")));
}

class CollectingJobs : public Collecting {
 protected:
  void declare(const std::string& id, const std::string& hosts) {
    api::JobDeclaration declaration;
    declaration.set_id(id);
    declaration.add_hosts(hosts);
    declaration.set_ended(hosts.empty());
    must(collector->declare(now, declaration));
  }

  // As an analyzer that starts now reads them.
  std::vector<wire::Record> warm_up() const {
    const wire::LogBatch log =
        must(store->read(store->rewind(store->head(), LogKeeper::kReaderWarmUp), 1 << 24));
    return {log.records().begin(), log.records().end()};
  }

  std::map<std::string, wire::Job> logged_jobs() const {
    std::map<std::string, wire::Job> jobs;
    for (const wire::Record& record : warm_up()) {
      if (record.has_job()) jobs[record.job().id()] = record.job();
    }
    return jobs;
  }

  PortId nic(const std::string& name) const {
    return testing::port_named(collector->topology(), name);
  }

  void pin(uint32_t forward, uint32_t reverse, const std::string& dst = "gpu-03:eth0") {
    wire::ProbeRequest request;
    wire::ProbeRequest::Pin& asked = *request.add_pins();
    asked.set_src(number(nic("gpu-01:eth0")));
    asked.set_dst(number(nic(dst)));
    asked.set_forward_port(forward);
    asked.set_reverse_port(reverse);
    asked.set_seconds(10);
    ASSERT_EQ(request_problem(request, collector->topology()), std::nullopt);
    collector->request(now, request);
  }

  std::vector<Flow> pinned() const {
    std::vector<Flow> flows;
    for (const Planned* planned : collector->planner().flows().list()) {
      if (planned->temporary) flows.push_back(planned->flow);
    }
    return flows;
  }

  // In gpu-01's plan, or -1.
  int place_of(FlowId id) const {
    const auto& flows = collector->plan_for("gpu-01")->probed();
    for (int place = 0; place < flows.size(); ++place) {
      if (flows[place].id() == number(id)) return place;
    }
    return -1;
  }
};

TEST_F(CollectingJobs, AJobOutlastsPartitionsRestartsAndTopologies) {
  const Time began = now;
  declare("long", "gpu-[01-02]");
  declare("short", "gpu-03");
  tick();
  declare("short", "");
  tick();
  restart();
  EXPECT_FALSE(collector->jobs().running().contains("short"));
  EXPECT_NE(logged_jobs().at("short").ended_us(), 0);
  reload({.hosts = 6});
  for (int minute = 0; minute < 120; minute += 10) tick(10min);

  const auto jobs = logged_jobs();
  ASSERT_EQ(jobs.size(), 1U);
  EXPECT_EQ(jobs.at("long").started_us(), to_micros(began));
  EXPECT_EQ(jobs.at("long").ended_us(), 0);
  EXPECT_THAT(jobs.at("long").hosts(), ::testing::ElementsAre("gpu-01", "gpu-02"));
}

TEST_F(CollectingJobs, AnEndThatTheStoreLostIsRestated) {
  declare("job", "gpu-01");
  tick();
  declare("job", "");
  collector->take_records();
  keeper->start_over(*collector);
  tick();
  EXPECT_NE(logged_jobs().at("job").ended_us(), 0);
}

TEST_F(CollectingJobs, TicksTellOfAFailingSchedulerUntilItAnswers) {
  collector->follow_scheduler(now, kSlurmSource, fail("squeue failed"));
  reload({.hosts = 6});
  EXPECT_THAT(warm_up().back().tick().scheduler_problems(),
              ::testing::ElementsAre("cannot list the jobs of slurm: squeue failed"));
  collector->follow_scheduler(now, kSlurmSource, {});
  tick();
  EXPECT_THAT(warm_up().back().tick().scheduler_problems(), IsEmpty());
}

TEST_F(CollectingJobs, AReportCarriesItsAgentsClockOffsetWhateverItsDelay) {
  enrol_all();
  wire::JobReport report;
  report.set_agent("gpu-01");
  for (const Duration delay : {0s, 3s}) {
    report.set_sent_at_us(to_micros(now - 1h - delay));
    collector->ingest_jobs(now, report);
    EXPECT_EQ(Duration(collector->take_records().back().job_report().clock_offset_us()), 1h);
  }
}

TEST_F(CollectingJobs, MalformedReportsAndPinsAreNamed) {
  wire::JobReport report;
  EXPECT_THAT(job_report_problem(report), Optional(HasSubstr("name is empty")));
  report.set_agent("gpu-01");
  wire::Timings& timings = *report.add_processes()->add_timings();
  timings.add_sequences(1);
  timings.add_bytes(1);
  timings.add_ages_ms(1);
  EXPECT_THAT(job_report_problem(report), Optional(HasSubstr("one entry in each column")));
  timings.add_durations_us(1);
  EXPECT_EQ(job_report_problem(report), std::nullopt);
  report.add_events()->set_at_us(-1);
  EXPECT_THAT(job_report_problem(report), Optional(HasSubstr("times are impossible")));

  wire::ProbeRequest request;
  wire::ProbeRequest::Pin& asked = *request.add_pins();
  EXPECT_THAT(request_problem(request, collector->topology()), Optional(HasSubstr("its seconds")));
  asked.set_seconds(1);
  asked.set_dst(1);
  EXPECT_THAT(request_problem(request, collector->topology()),
              Optional(HasSubstr("1 is not a NIC")));
  asked.set_reverse_port(65536);
  EXPECT_THAT(request_problem(request, collector->topology()), Optional(HasSubstr("port 65536")));
}

TEST_F(CollectingJobs, APinnedFlowHasItsPortsIsTracedAndLastsWhileItIsAskedFor) {
  enrol_all();
  pin(62001, 62002);
  tick();
  const FlowId id = pinned().at(0).id;
  const wire::Plan::Flow& planned = collector->plan_for("gpu-01")->probed().at(place_of(id));
  EXPECT_EQ(planned.source_port(), 62001U);
  EXPECT_EQ(planned.peer_source_port(), 62002U);
  EXPECT_EQ(planned.switches(), 3U);
  EXPECT_TRUE(trace(id, 3).exact());
  for (int renewal = 0; renewal < 4; ++renewal) {
    enrol_all();
    pin(62001, 62002);
    tick(5s);
    ASSERT_EQ(pinned().size(), 1U);
    EXPECT_EQ(pinned()[0].id, id);
  }
  tick(5s);
  EXPECT_EQ(place_of(id), -1);
  EXPECT_EQ(collector->planner().temporary_flows().pins(), 0U);
}

TEST_F(CollectingJobs, APinFindsItsFlowAgainAfterARestart) {
  enrol_all();
  pin(62001, 62002);
  tick();
  const FlowId id = pinned().at(0).id;
  restart();
  pin(62001, 62002);
  ASSERT_EQ(pinned().size(), 1U);
  EXPECT_EQ(pinned()[0].id, id);
}

TEST_F(CollectingJobs, APinDoesWithoutAPortThatCannotBeHad) {
  enrol_all();
  pin(50001, 62002);
  pin(50002, 62002);
  tick();
  ASSERT_EQ(pinned().size(), 1U);
  const Flow first = pinned()[0];
  EXPECT_GE(first.legs[0].source_port, 61000);
  EXPECT_EQ(first.legs[1].source_port, 62002);

  wire::ReportBatch sent = batch(1);
  sent.mutable_reports(0)->set_plan_version(collector->plan_for("gpu-01")->version());
  wire::FlowTrouble& trouble = *sent.mutable_reports(0)->add_troubles();
  trouble.set_index(place_of(first.id));
  trouble.set_reverse_unpinned(true);
  collector->ingest(now, sent);
  pin(50001, 62002);
  ASSERT_EQ(pinned().size(), 1U);
  EXPECT_NE(pinned()[0].legs[1].source_port, 62002);
}

TEST_F(CollectingJobs, PinsAreBoundedAndNeedNicsThatCanPair) {
  pin(62000, 62000);
  enrol_all();
  pin(62000, 62000, "gpu-01:eth1");
  EXPECT_THAT(pinned(), IsEmpty());
  for (uint32_t port = 62000; port < 62100; ++port)
    pin(port, port, port % 2 == 0 ? "gpu-03:eth0" : "gpu-04:eth0");
  ASSERT_EQ(pinned().size(), TemporaryFlowOptions().pins_per_nic);
  EXPECT_EQ(pinned()[0].legs[0].source_port, 62000);
  tick(10s);
  pin(63000, 63000);
  EXPECT_EQ(pinned().size(), 1U);
}

}  // namespace
}  // namespace fabricscope::collector
