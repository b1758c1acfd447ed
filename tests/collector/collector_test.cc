#include "collector/collector.h"

#include "collector/log_keeper.h"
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
    return flow.leg(Direction::kForward).traced;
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

TEST_F(Collecting, AReportIsStoredOnceHoweverOftenItComes) {
  collector->ingest(now, batch(1));
  collector->ingest(now, batch(1));
  tick();
  restart();
  collector->ingest(now, batch(1));
  collector->ingest(now, batch(2));
  tick();
  std::vector<uint64_t> stored;
  uint64_t cursor = 0;
  while (cursor < store->head()) {
    const wire::Record record = must(store->read(cursor, 1)).records(0);
    EXPECT_EQ(record.cursor(), ++cursor);
    if (record.has_report()) stored.push_back(record.report().report().sequence());
  }
  EXPECT_THAT(stored, ::testing::ElementsAre(1, 2));
  EXPECT_EQ(keeper->totals().duplicates, 1U);
}

TEST_F(Collecting, RetentionDropsWholePartitionsAndEachStandsAlone) {
  enrol_all();
  for (int minute = 0; minute < 120; minute += 10) tick(10min);
  const wire::LogBatch oldest = must(store->read(0, 1 << 20));
  ASSERT_TRUE(oldest.records(0).has_topology());
  EXPECT_TRUE(oldest.records(1).has_agent());
  EXPECT_GE(now - from_micros(oldest.records(0).at_us()), 60min);
  EXPECT_LE(now - from_micros(oldest.records(0).at_us()), 80min);

  const wire::LogBatch resumed = must(store->read(store->rewind(store->head(), 2min), 1));
  EXPECT_TRUE(resumed.records(0).has_topology());
  EXPECT_EQ(now - from_micros(resumed.records(0).at_us()), 10min);
}

TEST_F(Collecting, AReaderCanStartAtATime) {
  const Time start = now;
  for (int minute = 0; minute < 30; minute += 10) tick(10min);
  const auto first_time = [&](Time since) {
    const wire::Record first = must(store->read(store->rewind_to(since), 1)).records(0);
    EXPECT_TRUE(first.has_topology());
    return from_micros(first.at_us());
  };
  EXPECT_EQ(first_time(start - 1h), start);
  EXPECT_EQ(first_time(start + 19min), start + 10min);
  EXPECT_EQ(first_time(start + 1h), start + 30min);
}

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
  EXPECT_EQ(collector->planner().find(id)->leg(Direction::kForward).traced, path);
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
    for (const TraceHop& hop : collector->planner().find(id)->leg(Direction::kForward).hops)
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
  for (const auto& [id, planned] : collector->planner().flows()) {
    EXPECT_EQ(topology.port(planned.flow.src()).name, topology.port(planned.flow.dst()).name);
    EXPECT_NE(topology.owner(planned.flow.src()), topology.owner(planned.flow.dst()));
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

}  // namespace
}  // namespace fabricscope::collector
