// Whether it was the network, asked after the evidence itself has been forgotten.
#include "analyzer/on_call/triage.h"

#include "analyzer/job_history/job_view.h"
#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/live_jobs/job_book.h"
#include "analyzer/on_call/incident_query.h"
#include "common/base/timestamp.h"
#include "tests/on_call/training.h"
#include "tests/scenarios/counted_fabric.h"
#include "tests/support/scratch.h"

namespace fabricscope::sim {
namespace {

using analyzer::Interval;
using analyzer::WatchLog;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using ::testing::SizeIs;

class Triaged : public CountedFabric {
 protected:
  Triaged() {
    restart();
    sim.engine().after_each_tick([this] {
      if (log) log->look(sim.engine());
    });
    sim.run_for(1min);
  }

  void restart() {
    if (log) must(log->save());
    log.reset();
    log.emplace(must(WatchLog::open(scratch.path() / "watch.db", 1h)));
  }
  Interval last(Duration length) const { return {sim.now() - length, sim.now()}; }
  api::Triage ask(const std::vector<std::string>& hosts, Interval period,
                  const std::vector<api::JobView>& job = {}) {
    analyzer::TriageCase asked{hosts, period, job, sim.all()};
    const analyzer::IncidentQuery query{.resolved = true, .period = period};
    std::erase_if(asked.incidents, [&](const api::Incident& it) { return !query.matches(it); });
    return must(analyzer::triage(sim.engine(), *log, asked));
  }
  std::string verdict(const std::vector<std::string>& hosts, Interval period) {
    const api::Triage found = ask(hosts, period);
    return found.network() + ": " + found.summary();
  }

  testing::Scratch scratch;
  std::optional<WatchLog> log;
  const std::vector<std::string> near{"gpu-01", "gpu-02", "gpu-03"};
  const std::vector<std::string> far{"gpu-07", "gpu-08"};
};

TEST_F(Triaged, AHealthyPeriodIsClearedWithWhatCouldHaveBeenSeen) {
  sim.run_for(5min);
  const api::Triage found = ask(near, last(5min));
  EXPECT_EQ(found.network(), "cleared") << found.DebugString();
  EXPECT_NEAR(found.seconds_watched(), 300, 1);
  EXPECT_GT(found.faintest_loss(), 0);
  EXPECT_THAT(found.evidence(), ElementsAre(HasSubstr("Probes cover"),
                                            HasSubstr("12 of their 12 NICs, and were quiet")));
  EXPECT_THAT(found.warnings(), IsEmpty());
}

TEST_F(Triaged, AFaultThatIsOverImplicatesItsOwnHostsAndTimeAlone) {
  const Interval before = last(50s);
  sim.run_for(15s);
  sim.inject({.at = sim.link("gpu-02:eth1"), .loss = 0.05, .lasting = 40s});
  sim.run_for(10min);
  restart();
  sim.run_for(5s);
  const api::Triage found = ask(near, last(11min));
  EXPECT_EQ(found.network(), "implicated");
  EXPECT_THAT(found.implicating(), ElementsAre(incident().id()));
  EXPECT_THAT(found.advice(), HasSubstr("It is over"));
  EXPECT_THAT(verdict(near, before), HasSubstr("cleared"));
  EXPECT_THAT(verdict(near, last(8min)), HasSubstr("cleared"));
  EXPECT_THAT(verdict(far, last(11min)), HasSubstr("cleared"));
  EXPECT_THAT(ask(far, last(11min)).incidents(), IsEmpty());
}

TEST_F(Triaged, AnUplinkImplicatesThoseWhoLikelyUseIt) {
  sim.inject({.at = sim.link(uplink), .loss = 0.05});
  sim.run_for(40s);
  EXPECT_THAT(verdict({"gpu-01", "gpu-02", "gpu-03", "gpu-04"}, last(1min)),
              HasSubstr("implicated"));
  EXPECT_THAT(verdict({"gpu-01"}, last(1min)), HasSubstr("may have been in the way"));
  // They share the leaf, and need no uplink.
  EXPECT_THAT(verdict({"gpu-01", "gpu-02"}, last(1min)), HasSubstr("cleared"));
}

TEST_F(Triaged, ACableWhoseLeafDiesLaterIsJudgedByWhatItWasThen) {
  sim.inject({.at = sim.link("gpu-01:eth0"), .loss = 0.2});
  sim.run_for(1min);
  const Interval before = last(50s);
  sim.run_for(5s);
  sim.inject({.kind = FaultKind::kDown, .at = sim.device("leaf-0")});
  sim.run_for(90s);
  ASSERT_EQ(sim.open().at(0).suspects(0).name(), "leaf-0");
  EXPECT_THAT(verdict({"gpu-02"}, before), ::testing::Not(HasSubstr("implicated")));
  EXPECT_THAT(verdict({"gpu-02"}, last(1min)), HasSubstr("implicated"));
  EXPECT_THAT(verdict({"gpu-01"}, before), HasSubstr("loss on gpu-01:eth0->leaf-0:swp1"));
  const analyzer::IncidentQuery query{
      .resolved = true, .kinds = {"packet_loss"}, .devices = {"gpu-01"}};
  EXPECT_EQ(std::ranges::count_if(sim.all(), [&](const auto& it) { return query.matches(it); }), 1);
}

TEST_F(Triaged, AFaultThatTrafficGoesRoundImplicatesNobodyWhileItWaits) {
  const std::vector<std::string> hosts{"gpu-01", "gpu-02", "gpu-03", "gpu-04"};
  sim.inject({.at = sim.link(uplink), .loss = 0.05});
  sim.run_for(30s);
  sim.drain(sim.cable(uplink));
  sim.run_for(4min);
  ASSERT_THAT(sim.open(), SizeIs(1));
  EXPECT_THAT(verdict(hosts, last(1min)), ::testing::Not(HasSubstr("implicated")));
}

TEST_F(Triaged, AHostThatHasJustGoneQuietIsNotCleared) {
  sim.kill_agent("gpu-01");
  sim.run_for(20s);
  EXPECT_THAT(verdict(near, last(1min)), HasSubstr("unknown"));
}

TEST_F(Triaged, CablesThatFailedWithItsSuspectStayChargedOnceItIsOver) {
  api::Incident over;
  over.set_kind("corruption");
  over.set_base_severity("page");
  *over.mutable_opened_at() = *over.mutable_last_seen_at() = to_timestamp(sim.now() - 10s);
  for (const auto& [it, nic] : {std::pair(over.add_suspects(), "gpu-01:eth0"),
                                std::pair(over.add_also_hit(), "gpu-07:eth0")}) {
    it->set_type("link");
    it->set_name(sim.name(sim.cable(nic)));
    it->set_confidence(0.99);
  }
  EXPECT_EQ(must(analyzer::triage(sim.engine(), *log, {far, last(1min), {}, {over}})).network(),
            "implicated");
}

TEST_F(Triaged, TimeWithNoDataIsNeverCleared) {
  EXPECT_THAT(verdict(near, {sim.now() - 2h, sim.now() - 1h}),
              HasSubstr("unknown: There is no data from"));
  const api::Triage since_the_start = ask(near, last(2h));
  EXPECT_EQ(since_the_start.network(), "cleared");
  EXPECT_NEAR(since_the_start.seconds(), 60, 2);
  EXPECT_THAT(since_the_start.warnings(),
              ElementsAre(HasSubstr("Nothing is known of the 1 h 59 min before")));

  must(log->save());
  log.reset();
  sim.run_for(3min);
  restart();
  sim.run_for(1min);
  EXPECT_THAT(verdict(near, last(5min)), HasSubstr("unknown: There is no data for 3 min"));
  EXPECT_THAT(verdict(near, last(50s)), HasSubstr("cleared"));
}

TEST_F(Triaged, NorIsAHostThatWasNotProbedThoughARestartIsPassedOver) {
  sim.stop_agent("gpu-01");
  sim.stop_agent("gpu-07");
  sim.run_for(12s);
  sim.start_agent("gpu-07");
  sim.run_for(3min);
  sim.start_agent("gpu-01");
  sim.run_for(5min);
  restart();
  const api::Triage found = ask(near, last(9min));
  EXPECT_EQ(found.network(), "unknown");
  EXPECT_THAT(found.DebugString(), HasSubstr("No agent ran on gpu-01. That was so for 3 min"));
  EXPECT_THAT(verdict(far, last(9min)), HasSubstr("cleared"));
  EXPECT_THAT(ask(far, last(9min)).evidence(), Contains(HasSubstr("No agent ran on gpu-07")));
}

TEST_F(Triaged, FewHostsAndManyHaveTheSameSpellsFoundInTheFile) {
  sim.stop_agent("gpu-02");
  sim.stop_agent("gpu-07");
  sim.run_for(2min);
  restart();
  const auto names_found = [&](const WatchLog::Names& hosts) {
    std::set<std::string> names;
    EXPECT_TRUE(must(log->each_spell(last(1min), hosts, [&](const WatchLog::Spell& it) {
      if (it.sign != WatchLog::Sign::kLoss) names.insert(it.name);
    })));
    return names;
  };
  WatchLog::Names hosts{"gpu-01", "gpu-02"};
  EXPECT_THAT(names_found(hosts), ElementsAre("gpu-02"));
  std::vector<std::string> others(2000);
  for (size_t at = 0; at < others.size(); ++at) hosts.insert(others[at] = fmt::format("x{}", at));
  EXPECT_THAT(names_found(hosts), ElementsAre("gpu-02"));
}

TEST_F(Triaged, RetransmissionsThatProbesCannotSeeAreRemembered) {
  port("gpu-01:eth0").per_second[Metric::RX_SEQUENCE_NAKS] = 200;
  sim.run_for(30s);
  port("gpu-01:eth0").per_second[Metric::RX_SEQUENCE_NAKS] = 0;
  sim.run_for(20min);
  EXPECT_THAT(verdict(near, last(21min)), HasSubstr("implicated"));
  EXPECT_THAT(ask(near, last(21min)).DebugString(), HasSubstr("gpu-01:eth0 counted"));
  EXPECT_THAT(verdict(far, last(21min)), HasSubstr("cleared"));
  EXPECT_THAT(verdict(near, last(15min)), HasSubstr("cleared"));
}

TEST_F(Triaged, PausesOnlyKeepItFromBeingCleared) {
  sim.counters().set_paused(link("gpu-01:eth0"), 0.3);
  sim.run_for(45s);
  EXPECT_THAT(verdict(near, last(1min)), HasSubstr("unknown: gpu-01:eth0->leaf-0:swp1 was paused"));
}

TEST_F(Triaged, SoDoesLossThatOpenedNoIncidentButNotAPassingBurst) {
  sim.inject({.at = sim.link("gpu-07:eth0"), .loss = 1, .lasting = 300ms});
  sim.run_for(4min);
  const Interval burst = last(4min + 10s);
  // Everywhere at once, so that no one component explains it.
  for (uint32_t id = 0; id < sim.topology().link_count(); ++id)
    sim.inject({.at = Place::link(LinkId{id}), .loss = 0.0005, .lasting = 2min});
  sim.run_for(10min);
  EXPECT_THAT(verdict(far, burst), HasSubstr("cleared"));
  EXPECT_THAT(ask(far, last(10min)).DebugString(), HasSubstr("were lost, there or elsewhere"));
  EXPECT_NE(ask(far, last(10min)).network(), "cleared");
}

TEST_F(Triaged, AJobIsJudgedByWhatWasConcludedOfItAtTheTime) {
  schedule(sim, {{"near", near}, {"far", far}});
  sim.inject({.at = sim.link("gpu-02:eth1"), .loss = 0.05});
  sim.run_for(40s);
  const auto view = [&](const std::string& id) {
    const analyzer::LiveJob& job = sim.engine().evidence().jobs().jobs().at(id);
    return analyzer::view_of(job, sim.engine().job_fabric().network_of(job), sim.now());
  };
  const api::Triage hurt = ask(near, last(40s), {view("near")});
  EXPECT_EQ(std::pair(hurt.job(), hurt.network()),
            std::pair(std::string("near"), std::string("implicated")));
  EXPECT_THAT(hurt.implicating(), SizeIs(1));

  api::JobView slow = view("far");
  slow.set_verdict("straggler");
  slow.set_summary("Rank 3 keeps the others waiting.");
  slow.set_advice("Look at its GPU.");
  const api::Triage other = ask(far, last(40s), {slow});
  EXPECT_EQ(std::pair(other.network(), other.advice()),
            std::pair(std::string("cleared"), slow.advice()));
  EXPECT_THAT(other.evidence(), Contains(HasSubstr("Rank 3 keeps")));
}

TEST_F(Triaged, TimeInWhichTheCollectorIsCutOffIsNotWatched) {
  // It reads the same log, in which some ticks say so.
  analyzer::Engine engine;
  engine.after_each_tick([&] { log->look(engine); });
  Simulation later({.fabric = kTwoTiers, .beginning = sim.now() + 1min});
  bool is_cut_off = false;
  later.on_record = [&](const wire::Record& record) {
    wire::LogBatch batch;
    wire::Record& copy = *batch.add_records() = record;
    if (copy.has_tick()) copy.mutable_tick()->set_cut_off(is_cut_off);
    batch.set_head(record.cursor());
    engine.apply(batch);
  };
  const auto verdict_now = [&] {
    return must(analyzer::triage(engine, *log, {near, {later.now() - 1min, later.now()}}))
        .network();
  };
  later.run_for(2min);
  EXPECT_EQ(verdict_now(), "cleared");
  is_cut_off = true;
  later.run_for(8s);
  EXPECT_EQ(verdict_now(), "unknown");
  is_cut_off = false;
  later.run_for(20s);
  EXPECT_NEAR(to_seconds(must(log->watched({later.now() - 1min, later.now()}))), 51, 1);
}

TEST_F(Triaged, AClockThatJumpsAgesNothing) {
  const Interval before = last(50s);
  Simulation later({.fabric = {Shape::kTwoTier, 32, 1, 4}, .beginning = sim.now() + 3650 * 24h});
  later.engine().after_each_tick([&] { log->look(later.engine()); });
  later.run_for(30s);
  restart();
  EXPECT_NEAR(to_seconds(must(log->watched(before))), 50, 1);
}

TEST_F(Triaged, WhatIsDroppedForWantOfRoomIsNotCleared) {
  sim.run_for(2min);
  const Interval before = last(1min);
  ASSERT_THAT(verdict(near, before), ::testing::StartsWith("cleared"));
  must(log->save());
  log.reset();
  log.emplace(must(WatchLog::open(scratch.path() / "watch.db", 1h, 1)));
  sim.run_for(20s);
  must(log->save());
  EXPECT_THAT(verdict(near, before), ::testing::StartsWith("unknown: There is no data"));
}

TEST_F(Triaged, WhatIsPastItsRetentionIsDropped) {
  must(log->save());
  log.reset();
  log.emplace(must(WatchLog::open(scratch.path() / "watch.db", 2min)));
  sim.run_for(4min);
  must(log->save());
  EXPECT_NEAR(to_seconds(sim.now() - must(log->beginning()).value_or(Time())), 120, 2);
  sim.run_for(30s);
  restart();
  EXPECT_NEAR(to_seconds(must(log->watched(last(1h)))), 120, 2);
}

}  // namespace
}  // namespace fabricscope::sim
