#include "analyzer/archive/rollups.h"

#include <sys/resource.h>

#include <csignal>

#include "analyzer/archive/history_view.h"
#include "analyzer/cli/render_history.h"
#include "tests/sim/simulation.h"
#include "tests/support/scratch.h"

namespace fabricscope::archive {
namespace {

using ::testing::HasSubstr;
using testing::must;
using ::testing::Not;

constexpr sim::Fabric kFourLeaves{sim::Shape::kTwoTier, 32, 1, 4};
constexpr const char* kUplink = "leaf-0:swp9->spine-0:swp1";
// Three minutes before a midnight.
constexpr Time kLateEvening = start_of(Grain::kDay, sim::kBeginning) - 3min;
constexpr Time kMidnight = kLateEvening + 3min;

api::History history_of(RollupStore& store, const Topology& topology, const std::string& name,
                        Grain grain, Interval interval) {
  return must(describe_history(store, topology, Subject::parse(topology, name), grain, interval))
      .value();
}

// No file of the process can grow or be written to, as on a full disk.
class FullDisk {
 public:
  FullDisk() {
    std::signal(SIGXFSZ, SIG_IGN);
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit none{0, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &none);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() { ::setrlimit(RLIMIT_FSIZE, &before_); }

 private:
  rlimit before_{};
};

class RolledUp : public ::testing::Test {
 protected:
  explicit RolledUp(std::optional<sim::CounterOptions> counters = sim::CounterOptions())
      : sim({.fabric = kFourLeaves, .counters = counters, .beginning = kLateEvening}) {
    sim.on_record = [this](const wire::Record& it) { *log.add_records() = it; };
    sim.engine().after_each_tick([this] {
      if (const auto stepped = rollups.step(sim.engine()); !stepped)
        problem = stepped.error().message;
    });
  }

  api::History ask(const std::string& name, Grain grain = Grain::kHour) {
    return history_of(rollups.store(), sim.topology(), name, grain,
                      {kLateEvening - 48h, sim.now()});
  }

  testing::Scratch scratch;
  sim::Simulation sim;
  wire::LogBatch log;
  Rollups rollups{must(RollupStore::open(scratch.path() / "history.db")), 1};
  std::string problem;
};

TEST_F(RolledUp, ALossyLinkStandsOutInItsHourAndItsNeighboursDoNot) {
  sim.run_for(3min + 10s);
  sim.inject({.at = sim.link("leaf-0:swp9"), .loss = 0.05, .lasting = 90s});
  sim.counters().port(sim.port_named("spine-1:swp2")).per_second[Metric::RX_CRC_ERRORS] = 2;
  sim.run_for(5min);
  EXPECT_EQ(problem, "");

  const api::History link = ask(kUplink);
  ASSERT_EQ(link.periods_size(), 2) << link.DebugString();
  EXPECT_EQ(link.periods(0).minutes_probed(), 3);
  EXPECT_FALSE(link.periods(0).stands_out());
  EXPECT_TRUE(link.periods(1).stands_out());
  EXPECT_NEAR(link.periods(1).lost() / link.periods(1).sent(), 0.03, 0.02);
  EXPECT_GT(link.total().round_trip_us(), 0);
  EXPECT_TRUE(link.total().has_errors() && link.total().errors() == 0);
  EXPECT_THAT(link.summary(), HasSubstr("stood out in 1 of 2 hours"));
  EXPECT_EQ(ask(kUplink, Grain::kDay).total().DebugString(), link.total().DebugString());

  // Every one of those losses also crossed a host's link into the leaf.
  const api::History leaf = ask("leaf-0");
  EXPECT_FALSE(leaf.total().stands_out());
  EXPECT_NEAR(leaf.total().lost_elsewhere(), link.total().lost(), 5);
  EXPECT_FALSE(ask("spine-0:swp1->leaf-0:swp9").total().stands_out());
  EXPECT_FALSE(ask("gpu-01").total().stands_out());
  EXPECT_EQ(ask("gpu-01").parts_size(), 4);
  EXPECT_EQ(ask("gpu-01:eth0").type(), "nic");
  EXPECT_EQ(ask("spine-0").parts(0).name(), kUplink);
  const api::History cable = ask("spine-0:swp1");
  ASSERT_EQ(cable.parts_size(), 2);
  EXPECT_EQ(cable.parts(0).total().DebugString(), link.total().DebugString());

  // From 10 s past midnight to the port's last reading in the fourth minute.
  EXPECT_NEAR(ask("spine-1:swp2").periods(1).errors(), 2 * 225, 2 * 10);
  const std::string text = cli::render_component_history(cable, sim.now());
  EXPECT_THAT(text, AllOf(HasSubstr("###"), HasSubstr("In all"), HasSubstr(kUplink))) << text;
}

TEST_F(RolledUp, AMinuteHasJustTheProbesThatTheEvidenceHas) {
  sim.run_for(3min);
  sim.inject({.at = sim.link("leaf-0:swp9"), .loss = 0.05});
  sim.run_for(115s);
  const analyzer::FlowTable& flows = sim.engine().evidence().flows();
  analyzer::Tally expected;
  for (const analyzer::LegId leg : flows.legs().on(link_from(sim.port_named("leaf-0:swp9"))))
    expected += flows.tally(leg, {kMidnight, kMidnight + 1min - 1us});
  sim.run_for(5s);
  const api::HistoryFigures minute = ask(kUplink).periods(1);
  EXPECT_EQ(minute.minutes_probed(), 1);
  EXPECT_GT(expected.lost, 30);
  EXPECT_EQ(minute.lost(), expected.lost);
  EXPECT_NEAR(minute.sent(), expected.sent, 1);
}

TEST_F(RolledUp, CrashesAtAnyMomentCountNothingTwiceAndLoseNothing) {
  sim.inject({.at = sim.link("leaf-0:swp9"), .loss = 0.05});
  sim.run_for(7min);
  log.set_head(log.records().rbegin()->cursor());
  // Each life reads the log back, goes on for 19 ticks, and dies with its cursor saved 6 ticks ago.
  stored::Progress saved;
  for (bool is_level = false; !is_level;) {
    analyzer::Engine engine(saved);
    engine.set_following_up(false);
    Rollups again(must(RollupStore::open(scratch.path() / "again.db")), 1);
    int ticks = 0;
    engine.after_each_tick([&] {
      must(again.step(engine));
      if (++ticks == 13) saved = engine.progress();
    });
    int at = 0;
    for (; at < log.records_size() && ticks < 19; ++at) ASSERT_TRUE(engine.apply(log, at, at + 1));
    is_level = at == log.records_size();
  }
  RollupStore again = must(RollupStore::open(scratch.path() / "again.db"));
  for (const char* name : {kUplink, "leaf-1", "gpu-08"}) {
    const api::HistoryFigures once = ask(name).total();
    const api::HistoryFigures crashed =
        history_of(again, sim.topology(), name, Grain::kDay, {kLateEvening, sim.now()}).total();
    EXPECT_EQ(once.minutes_probed(), 6);
    EXPECT_EQ(crashed.minutes_probed(), 6);
    EXPECT_EQ(crashed.minutes_counted(), once.minutes_counted());
    EXPECT_EQ(crashed.lost() + crashed.lost_elsewhere(), once.lost() + once.lost_elsewhere());
    // A minute that is counted some seconds later knows a few more paths.
    EXPECT_NEAR(crashed.sent(), once.sent(), 0.01 * once.sent());
  }
}

TEST_F(RolledUp, AFullDiskCostsItsMinutesAndNoMore) {
  sim.run_for(3min + 5s);
  {
    const FullDisk full;
    sim.run_for(2min);
  }
  EXPECT_THAT(problem, HasSubstr("history.db: disk"));
  sim.run_for(2min);
  EXPECT_EQ(rollups.minutes_missed(), 2);
  EXPECT_EQ(ask(kUplink).total().minutes_probed(), 4);
}

class RolledUpWithoutCounters : public RolledUp {
 protected:
  RolledUpWithoutCounters() : RolledUp(std::nullopt) {}
};

TEST_F(RolledUpWithoutCounters, WhatWasNotProbedOrCountedIsAbsent) {
  sim.run_for(1min);
  sim.stop_agent("gpu-08");
  sim.run_for(5min);
  const api::History host = ask("gpu-08");
  ASSERT_EQ(host.periods_size(), 2);
  EXPECT_TRUE(host.periods(0).has_lost());
  EXPECT_FALSE(host.periods(1).has_lost());
  EXPECT_FALSE(host.total().has_errors());
  EXPECT_THAT(host.summary(), HasSubstr("No counter of it was read"));
  EXPECT_THAT(cli::render_component_history(host, sim.now()), Not(HasSubstr("ERRORS")));
  for (const char* name :
       {"gpu-99", "gpu-08:eth9", "leaf-0:swp9->spine-1:swp1", "leaf-0->spine-0", ":"}) {
    EXPECT_FALSE(
        must(describe_history(rollups.store(), sim.topology(), Subject::parse(sim.topology(), name),
                              Grain::kDay, {kLateEvening, sim.now()})))
        << name;
  }
}

class StoredRollups : public ::testing::Test {
 protected:
  // A minute in which `sent` probes came into each of the switch's ports.
  void add(Time minute, uint64_t sent,
           const std::vector<RollupStore::End>& ends = {{"swp1", "a:eth0"}},
           const std::string& name = "leaf") {
    must(store.transaction([&]() -> Result<> {
      std::vector<uint32_t> positions;
      const int64_t id = must(store.enter(name, false, ends, positions));
      PortRecords records(std::ranges::max(positions) + 1);
      for (const uint32_t at : positions) records[at][PortRecord::kSent] = sent + at * at;
      return store.add(id, minute, records);
    }));
  }
  api::History ask(const std::string& name, Grain grain, Duration after = 100 * 24h) {
    return history_of(store, Topology(), name, grain, {kMidnight, kMidnight + after});
  }
  void prune(const RollupStore::Limits& limits) {
    while (must(store.prune(limits)) > 0) {
    }
  }

  testing::Scratch scratch;
  RollupStore store = must(RollupStore::open(scratch.path() / "history.db"));
};

TEST_F(StoredRollups, AMinuteIsTakenOnceInWhateverOrderItComes) {
  for (int round = 0; round < 2; ++round) {
    for (const Duration at : {0min, 61min, 1min, 1500min, 59min}) add(kMidnight + at, 10);
  }
  EXPECT_EQ(ask("leaf", Grain::kHour).periods(0).sent(), 30);
  EXPECT_EQ(ask("leaf", Grain::kDay).periods(0).sent(), 40);
  EXPECT_EQ(ask("leaf", Grain::kDay).total().sent(), 50);
  EXPECT_THAT(cli::render_component_history(ask("leaf", Grain::kHour), kMidnight),
              HasSubstr("(23 hours blank)"));
}

TEST_F(StoredRollups, APortThatIsCabledAnewKeepsBothCablesApart) {
  add(kMidnight, 10);
  add(kMidnight + 1h, 100, {{"swp2", "a:eth0"}, {"swp1", "b:eth0"}});
  EXPECT_EQ(ask("leaf:swp1<->a:eth0", Grain::kDay).total().sent(), 10);
  EXPECT_EQ(ask("leaf:swp1<->b:eth0", Grain::kDay).total().sent(), 104);
  EXPECT_EQ(ask("leaf:swp1", Grain::kDay).total().sent(), 114);
}

TEST_F(StoredRollups, TheOldestGoFirstAndAClockThatJumpsAgesNothing) {
  add(kMidnight, 1, {{"swp1", "a:eth0"}}, "gone");
  for (int hour = 0; hour < 96; ++hour) add(kMidnight + hour * 1h, 1);
  for (int minute : {0, 60}) add(kMidnight + 3000 * 24h + minute * 1min, 1);
  prune({.hours = 49, .days = 4, .bytes = 1 << 30});
  EXPECT_EQ(ask("leaf", Grain::kHour).total().sent(), 48);
  EXPECT_EQ(ask("leaf", Grain::kDay).total().sent(), 72);
  EXPECT_FALSE(must(store.find("gone")));
}

TEST_F(StoredRollups, ForSizeHoursGoBeforeDays) {
  std::vector<RollupStore::End> ends;
  ends.reserve(1000);
  for (int port = 0; port < 1000; ++port) ends.push_back({std::to_string(port), "a:eth0"});
  for (int hour = 0; hour < 100; ++hour) add(kMidnight + hour * 1h, 1, ends);
  const double sent = ask("leaf", Grain::kDay, 101h).total().sent();
  const uint64_t limit = must(store.bytes()) * 2 / 3;
  prune({.hours = 1000, .days = 1000, .bytes = limit});
  EXPECT_LE(must(store.bytes()), limit);
  EXPECT_NEAR(ask("leaf", Grain::kHour, 101h).total().sent() / sent, 0.6, 0.1);
  EXPECT_EQ(ask("leaf", Grain::kDay, 101h).total().sent(), sent);
}

TEST(PortRecords, SurvivePackingAndDamageIsTold) {
  PortRecords records(3);
  records[0].values.fill(UINT64_MAX);
  records[2].add_count(PortRecord::kErrors, 0);
  records[2].add_count(PortRecord::kLinkDowns, std::nullopt);
  const std::string bytes = pack_ports(records);
  EXPECT_EQ(unpack_ports(bytes), records);
  EXPECT_EQ(records[2].count(PortRecord::kErrors), 0);
  EXPECT_FALSE(records[2].count(PortRecord::kLinkDowns));
  EXPECT_FALSE(unpack_ports(bytes.substr(0, bytes.size() - 1)));
  EXPECT_FALSE(unpack_ports(std::string(kMostPorts + 1, '\0')));
}

}  // namespace
}  // namespace fabricscope::archive
