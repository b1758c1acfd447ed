#include "analyzer/engine.h"
#include "collector/log_keeper.h"
#include "tests/store/records.h"
#include "tests/store/small_disk.h"
#include "tests/support/fabrics.h"

namespace fabricscope::collector {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using Cause = Retention::Cause;

// A collector of eight hosts on a real store.
class Keeping : public ::testing::Test {
 protected:
  std::unique_ptr<Collector> new_collector() const {
    return std::make_unique<Collector>(testing::make_topology({.hosts = 8}), ProbeOptions(),
                                       store->probe_key(), 1);
  }

  void start() {
    keeper.reset();
    store.reset();
    store = must(open_sqlite_store(folder / "collector.db"));
    collector = new_collector();
    keeper.emplace(*collector, *store, 1h, most_bytes, slice);
    must(keeper->restore());
    must(keeper->commit(now));
  }

  void enrol_all() {
    for (int host = 1; host <= 8; ++host) {
      wire::Registration made;
      made.set_agent(fmt::format("gpu-{:02}", host));
      made.set_epoch(10);
      for (const char* port : {"eth0", "eth1"}) {
        wire::Nic& nic = *made.add_nics();
        nic.set_port(port);
        nic.set_transport(wire::TRANSPORT_UDP);
        nic.mutable_endpoint()->set_address(IpAddress::parse("198.18.9.9")->bytes());
        nic.mutable_source_ports()->set_first(61000);
        nic.mutable_source_ports()->set_last(65535);
      }
      must(collector->enrol(now, made));
    }
  }

  // Every flow's sender reports its first hop.
  void trace_all() {
    const Topology& topology = collector->topology();
    for (const Planned* planned : collector->planner().flows().list()) {
      wire::ReportBatch batch =
          next_batch(topology.device(topology.owner(planned->flow.src())).name);
      wire::Trace& trace = *batch.mutable_reports(0)->add_traces();
      trace.set_flow(number(planned->flow.id));
      trace.add_hops(
          topology.port(far_end(planned->flow.src())).address.value_or(IpAddress()).bytes());
      collector->ingest(now, batch);
    }
  }

  wire::ReportBatch next_batch(const std::string& agent) {
    wire::ReportBatch batch;
    batch.set_sent_at_us(to_micros(now));
    *batch.add_reports() = testing::report_record(agent, ++sequence).report().report();
    batch.mutable_reports(0)->set_end_us(to_micros(now));
    return batch;
  }

  Result<> tick(Duration step = 1s) {
    now += step;
    collector->tick(now);
    return keeper->commit(now);
  }

  // A report of that size in the log, which is acknowledged if this succeeds.
  Result<> report(size_t bytes, Duration step) {
    wire::ReportBatch batch = next_batch("gpu-01");
    const wire::Record noise = testing::noise_record(bytes, static_cast<uint32_t>(sequence));
    wire::Report& sent = *batch.mutable_reports(0);
    wire::Report::GetReflection()->MutableUnknownFields(&sent)->AddLengthDelimited(
        900, noise.report().report().traces(0).hops(0));
    collector->ingest(now, batch);
    return tick(step);
  }

  std::vector<std::string> warnings() const {
    const wire::Tick last = must(store->read(store->head() - 1, 1)).records(0).tick();
    return {last.warnings().begin(), last.warnings().end()};
  }

  uint64_t dropped(Cause cause) const {
    return keeper->retention().dropped()[static_cast<size_t>(cause)];
  }

  static std::vector<std::string> flows_of(const Collector& of) {
    std::vector<std::string> flows;
    for (const Planned* planned : of.planner().flows().list()) {
      flows.push_back(planned->flow.to_record().ShortDebugString() +
                      planned->flow.path_record(Direction::kForward).ShortDebugString());
    }
    return flows;
  }

  testing::Scratch scratch;
  std::filesystem::path folder = scratch.path();
  uint64_t most_bytes = Retention::kDefaultBytes;
  size_t slice = Restatement::kUsualSlice;
  Time now = testing::kStart;
  uint64_t sequence = 0;
  std::unique_ptr<Store> store;
  std::unique_ptr<Collector> collector;
  std::optional<LogKeeper> keeper;
};

TEST_F(Keeping, AgeDropsWholePartitionsAndEachStandsAlone) {
  start();
  enrol_all();
  for (int minute = 0; minute < 120; minute += 10) must(tick(10min));
  const wire::LogBatch oldest = must(store->read(0, 1 << 20));
  ASSERT_TRUE(oldest.records(0).has_topology());
  EXPECT_TRUE(oldest.records(1).has_agent());
  EXPECT_EQ(now - from_micros(oldest.records(0).at_us()), 60min);
  EXPECT_EQ(dropped(Cause::kAge), 6U);
  EXPECT_THAT(warnings(), IsEmpty());
}

TEST_F(Keeping, AClockThatJumpsAheadDropsNoMoreThanUsual) {
  start();
  for (int minute = 0; minute < 30; minute += 10) must(tick(10min));
  now += 365 * 24h;
  start();
  must(tick(10min));
  EXPECT_EQ(store->state().oldest, testing::kStart);
  for (int minute = 0; minute < 60; minute += 10) must(tick(10min));
  EXPECT_EQ(store->state().oldest, now - 60min);
}

TEST_F(Keeping, TheFileStopsGrowingAtItsLimitAndTicksSaySo) {
  most_bytes = 2'000'000;
  start();
  for (int second = 0; second < 20; ++second) must(report(40'000, 1s));
  EXPECT_THAT(warnings(), IsEmpty());
  for (int second = 0; second < 250; ++second) {
    must(report(40'000, 1s));
    ASSERT_LT(store->state().disk_bytes, 2'100'000U);
  }
  EXPECT_GT(store->state().bytes, 1'500'000U);
  EXPECT_GT(dropped(Cause::kSize), 15U);
  EXPECT_THAT(warnings(), Contains(AllOf(HasSubstr("0 of the 60 minutes"),
                                         HasSubstr("reached retention_gigabytes"))));
  for (int minute = 0; minute < 80; minute += 10) must(tick(10min));
  EXPECT_THAT(warnings(), IsEmpty());
  keeper.reset();
  store.reset();
  EXPECT_LT(std::filesystem::file_size(folder / "collector.db"), 2'100'000U);
}

TEST_F(Keeping, ALimitThatNothingFitsIsToldAndLosesNoNewReport) {
  most_bytes = 1000;
  start();
  must(report(100, 1s));
  EXPECT_THAT(warnings(), Contains(HasSubstr("nothing left to drop")));
  EXPECT_EQ(testing::read_whole(*store).report_keys().size(), 1U);
}

TEST_F(Keeping, ALargeRestatementIsSpreadOverTicksAndStillSaysEverything) {
  slice = 8;
  start();
  enrol_all();
  for (const Time end = now + 10min; now < end; must(tick(4s))) {
    enrol_all();
    if (end - now < 20s) trace_all();
  }
  const uint64_t began = store->head();
  int ticks = 0;
  // Long enough for flows to be replaced meanwhile.
  for (; store->state().partitions == 1; ++ticks) {
    ASSERT_LT(ticks, 200);
    EXPECT_EQ(store->rewind(store->head(), 0s), 0U);
    enrol_all();
    must(tick(2s));
  }
  EXPECT_GT(ticks, 40);
  EXPECT_LT(store->rewind(store->head(), 0s), began);
  ASSERT_TRUE(must(store->drop_oldest()));

  const auto restored = new_collector();
  must(LogKeeper(*restored, *store, 1h).restore());
  ASSERT_THAT(flows_of(*collector), Contains(HasSubstr("hops")));
  EXPECT_EQ(flows_of(*restored), flows_of(*collector));
}

TEST_F(Keeping, AStartRestatesAllBeforeAnyReport) {
  slice = 8;
  start();
  enrol_all();
  must(tick());
  start();
  EXPECT_EQ(store->state().partitions, 2U);
  const auto log = testing::read_whole(*store, store->rewind(store->head(), 0s)).records;
  EXPECT_EQ(std::count_if(log.begin(), log.end(), [](auto& it) { return it.has_plan(); }), 8);
  EXPECT_EQ(std::count_if(log.begin(), log.end(), [](auto& it) { return it.has_tick(); }), 1);
  EXPECT_TRUE(log.back().has_tick());
}

TEST_F(Keeping, DamageIsSkippedAtAStartAndToldAndFollowedByARestatement) {
  start();
  must(report(2'000, 1s));
  must(tick(10min));
  must(report(2'000, 1s));
  must(tick());
  keeper.reset();
  store.reset();
  std::string content = must(read_file(folder / "collector.db"));
  for (const uint32_t seed : {1, 2})
    ++content.at(content.find(testing::noise_record(16, seed).report().report().traces(0).hops(0)));
  scratch.write("collector.db", content);

  start();
  must(tick());
  EXPECT_THAT(warnings(), Contains(HasSubstr("skipped: 1.")));
  EXPECT_EQ(store->state().partitions, 3U);
  EXPECT_EQ(testing::read_whole(*store).gaps, 2);
  must(tick());
  EXPECT_EQ(store->state().partitions, 4U);
}

TEST_F(Keeping, AgentsKeepTheirPlansWhileTheDiskIsFull) {
  const testing::SmallDisk disk(48);
  if (!disk.mounted()) GTEST_SKIP() << "cannot mount a tmpfs in a namespace";
  folder = disk.path();
  start();
  enrol_all();
  must(tick());
  for (int tries = 0; report(100'000, 1s); ++tries) {
    ASSERT_LT(tries, 20);
    disk.fill();
  }
  const uint64_t held = collector->plans().version("gpu-01");
  const std::vector<std::string> flows = flows_of(*collector);
  // Long enough for rotations, and each of these would change every plan.
  for (int second = 0; second < 180; second += 4) {
    stored::ProbeControl control;
    control.mutable_key()->set_id(1000 + second);
    collector->set_control(now, control);
    enrol_all();
    disk.fill();
    ASSERT_FALSE(report(4'000'000, 4s));
    ASSERT_EQ(collector->offer_plan(now, "gpu-01", held), std::nullopt);
  }
  EXPECT_EQ(flows_of(*collector), flows);

  disk.clear();
  must(tick());
  EXPECT_THAT(collector->take_news(), Contains("gpu-01"));
  EXPECT_NE(collector->offer_plan(now, "gpu-01", held), std::nullopt);
}

TEST_F(Keeping, AFullDiskRefusesReportsUntilThereIsRoom) {
  const testing::SmallDisk disk(48);
  if (!disk.mounted()) GTEST_SKIP() << "cannot mount a tmpfs in a namespace";
  folder = disk.path();
  start();
  std::vector<std::string> acknowledged;
  std::string refusal;
  const auto send = [&](int reports) {
    for (; reports > 0; --reports) {
      const Result<> stored = report(100'000, 1s);
      if (stored) acknowledged.push_back(fmt::format("gpu-01/10/{}", sequence));
      refusal = stored ? "" : stored.error().message;
    }
  };
  send(10);
  // It also takes whatever the store lets go of.
  for (int times = 0; times < 5; ++times) {
    disk.fill();
    send(2);
  }
  EXPECT_THAT(refusal, AllOf(HasSubstr("collector.db: the disk is full"), HasSubstr("free some")));
  EXPECT_EQ(testing::read_whole(*store).report_keys(), acknowledged);

  disk.clear();
  // What was refused is not taken for a duplicate.
  sequence -= 2;
  send(3);
  EXPECT_EQ(refusal, "");
  start();
  EXPECT_EQ(testing::read_whole(*store).report_keys(), acknowledged);
  EXPECT_TRUE(std::filesystem::exists(folder / "collector.db.reserve"));
  keeper.reset();
  store.reset();
}

TEST_F(Keeping, NobodyIsCalledSilentForTheTimeThatTheDiskWasFull) {
  const testing::SmallDisk disk(48);
  if (!disk.mounted()) GTEST_SKIP() << "cannot mount a tmpfs in a namespace";
  folder = disk.path();
  start();
  enrol_all();
  const auto hear = [&](int hosts, size_t bytes) {
    for (int host = 2; host <= hosts; ++host)
      collector->ingest(now, next_batch(fmt::format("gpu-{:02}", host)));
    return report(bytes, 1s);
  };
  const auto silences = [&] {
    analyzer::Engine engine;
    EXPECT_TRUE(engine.apply(must(store->read(0, 1 << 24))));
    std::vector<api::Incident> all = engine.take_resolved();
    for (const api::Incident& it : engine.tracker().open()) all.push_back(it);
    return std::ranges::count(all, "agent_silent", &api::Incident::kind);
  };
  for (int second = 0; second < 60; ++second) must(hear(8, 10));
  int refused = 0;
  for (int second = 0; second < 60; ++second) {
    disk.fill();
    refused += hear(8, 200'000) ? 0 : 1;
  }
  ASSERT_GT(refused, 50);
  disk.clear();
  must(tick());
  for (int second = 0; second < 10; ++second) must(hear(8, 10));
  EXPECT_EQ(silences(), 0);
  for (int second = 0; second < 60; ++second) must(hear(7, 10));
  EXPECT_EQ(silences(), 1);
  keeper.reset();
  store.reset();
}

TEST_F(Keeping, ReportsThatComeBeforeTheFirstPartitionFollowIt) {
  store = must(open_sqlite_store(folder / "collector.db"));
  collector = new_collector();
  keeper.emplace(*collector, *store, 1h);
  enrol_all();
  must(report(10, 1s));
  const testing::WholeLog log = testing::read_whole(*store);
  EXPECT_TRUE(log.records.front().has_topology());
  EXPECT_EQ(std::ranges::count_if(log.records, &wire::Record::has_plan), 8);
  EXPECT_TRUE(log.records.back().has_report());
}

TEST_F(Keeping, OnAFullDiskNewReportsTakeThePlaceOfTheOldest) {
  const testing::SmallDisk disk(48);
  if (!disk.mounted()) GTEST_SKIP() << "cannot mount a tmpfs in a namespace";
  folder = disk.path();
  start();
  // Alone on the disk: an hour would be 18 MB.
  for (int minute = 0; minute < 100; ++minute) must(report(300'000, 1min));
  const uint64_t alone = dropped(Cause::kDisk);
  EXPECT_GT(alone, 3U);
  EXPECT_THAT(warnings(), Contains(HasSubstr("disk has been full")));

  disk.fill();
  for (int minute = 0; minute < 60; ++minute) must(report(300'000, 1min));
  EXPECT_GT(dropped(Cause::kDisk), alone + 3);
  EXPECT_GT(store->state().partitions, 2U);
  keeper.reset();
  store.reset();
}

}  // namespace
}  // namespace fabricscope::collector
