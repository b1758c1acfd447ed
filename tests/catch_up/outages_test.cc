#include "common/base/timestamp.h"
#include "tests/catch_up/watched_cluster.h"

namespace fabricscope::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr const char* kOverUplinkLoss = "resolved packet_loss leaf-0:swp50->spine-0:swp2";

// FABRICSCOPE_SEEDS=N runs each on that many fabrics.
uint64_t seed_count() {
  const char* count = std::getenv("FABRICSCOPE_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  return count == nullptr ? 1 : std::stoull(count);
}

class Outages : public ::testing::TestWithParam<uint64_t>, public WatchedCluster {
 protected:
  Outages() : WatchedCluster({.seed = GetParam()}) { run_for(40s); }

  // Returns when it began.
  Time lose_for(Duration duration, const std::string& port, double loss) {
    const Time began = cluster.now();
    cluster.break_link(port, loss);
    run_for(duration);
    cluster.heal();
    return began;
  }

  void cut_off(std::initializer_list<const char*> hosts, bool cut) {
    for (const char* it : hosts) cluster.cut_off_agent(it, cut);
  }

  // Both ways, and after a few seconds routing goes round it.
  void pull_cable(const std::string& port) {
    const LinkId link = link_from(cluster.topology, port);
    for (const LinkId it : {link, opposite(link)})
      cluster.network.losses[it] = [](const Network::Packet&) { return 1.0; };
    run_for(3s);
    cluster.network.drained = {link, opposite(link)};
  }

  void plug_cable_in() {
    cluster.heal();
    cluster.network.drained.clear();
  }

  static void expect_near(const google::protobuf::Timestamp& stated, Time truth) {
    EXPECT_NEAR(to_seconds(from_timestamp(stated) - truth), 0, 5);
  }
};

TEST_P(Outages, AFaultThatComesAndGoesWhileTheCollectorIsDeadIsFoundAtItsTrueTimes) {
  cluster.kill_collector();
  run_for(60s);
  const Time began = lose_for(40s, "leaf-0:swp50", 0.1);
  run_for(200s);
  const Time came_back = cluster.now();
  cluster.start_collector();
  run_for(60s);

  ASSERT_THAT(verdicts(), ElementsAre(kOverUplinkLoss));
  const api::Incident found = incidents().at(0);
  EXPECT_TRUE(found.in_hindsight());
  expect_near(found.opened_at(), began);
  expect_near(found.last_seen_at(), began + 40s);
  EXPECT_LT(from_timestamp(found.resolved_at()), came_back);
  EXPECT_GT(from_timestamp(found.detected_at()), came_back);
  EXPECT_NEAR(found.loss_ratio(), 0.1, 0.04);
  EXPECT_THAT(cluster.verdicts(), IsEmpty()) << "the live engine alone does not see it";
}

TEST_P(Outages, AQuietOutageRaisesNothingWhateverTheAgentsDo) {
  cluster.network.background = 1e-5;
  cluster.kill_collector();
  run_for(20s);
  cluster.kill_agent("gpu-01");
  run_for(70s);
  cluster.start_agent("gpu-01");
  cluster.start_agent("gpu-02");
  run_for(90s);
  cluster.start_collector();
  run_for(90s);
  EXPECT_EQ(reviews, 1);
  EXPECT_THAT(verdicts(), IsEmpty());
}

TEST_P(Outages, AFaultThatOutlastsTheOutageIsOneIncidentFromItsTrueBeginning) {
  cluster.kill_collector();
  run_for(20s);
  const Time began = cluster.now();
  cluster.break_link("leaf-0:swp50", 0.1);
  run_for(200s);
  cluster.start_collector();
  run_for(60s);
  ASSERT_THAT(verdicts(), ElementsAre("open packet_loss leaf-0:swp50->spine-0:swp2"));
  EXPECT_FALSE(incidents().at(0).in_hindsight());
  expect_near(incidents().at(0).opened_at(), began);
}

TEST_P(Outages, AFaultThatWasKnownBeforeIsNotFoundTwice) {
  cluster.break_link("leaf-0:swp50", 0.1);
  run_for(20s);
  cluster.kill_collector();
  run_for(30s);
  cluster.heal();
  run_for(150s);
  cluster.start_collector();
  run_for(100s);
  EXPECT_EQ(reviews, 1);
  EXPECT_THAT(verdicts(), ElementsAre(kOverUplinkLoss));
}

TEST_P(Outages, AFaultThatEndedJustBeforeTheCollectorCameBackResolvesLive) {
  cluster.kill_collector();
  run_for(20s);
  const Time began = lose_for(30s, "leaf-0:swp50", 0.1);
  run_for(28s);
  cluster.start_collector();
  run_for(120s);
  ASSERT_THAT(verdicts(), ElementsAre(kOverUplinkLoss));
  expect_near(incidents().at(0).opened_at(), began);
}

TEST_P(Outages, TwoFaultsAndARestartOfTheAnalyzerGiveTwoIncidents) {
  cluster.kill_collector();
  lose_for(30s, "leaf-0:swp50", 0.2);
  run_for(100s);
  lose_for(30s, "spine-1:swp3", 1);
  run_for(130s);
  cluster.start_collector();
  run_for(10s);
  restart_analyzer();
  run_for(40s);
  restart_analyzer();
  run_for(40s);
  EXPECT_EQ(reviews, 1);
  EXPECT_THAT(verdicts(),
              ElementsAre(kOverUplinkLoss, "resolved black_hole spine-1:swp3->leaf-1:swp51"));
}

TEST_P(Outages, LossAfterReroutingIsPutOnItsNewPath) {
  cluster.kill_collector();
  run_for(10s);
  cluster.network.hash_seed += 1000;
  run_for(20s);
  lose_for(60s, "leaf-0:swp50", 0.2);
  run_for(150s);
  cluster.start_collector();
  run_for(90s);
  EXPECT_THAT(verdicts(), ElementsAre(kOverUplinkLoss));
}

TEST_P(Outages, ACableThatWentDownMeanwhileIsOpenUntilItIsBack) {
  cluster.kill_collector();
  run_for(20s);
  const Time began = cluster.now();
  pull_cable("leaf-0:swp50");
  run_for(200s);
  cluster.start_collector();
  run_for(90s);
  ASSERT_THAT(verdicts(), ElementsAre("open link_down leaf-0:swp50<->spine-0:swp2"));
  expect_near(incidents().at(0).opened_at(), began);
  plug_cable_in();
  run_for(300s);
  EXPECT_THAT(verdicts(), ElementsAre("resolved link_down leaf-0:swp50<->spine-0:swp2"));
}

TEST_P(Outages, ACollectorThatCannotHearAccusesNobodyAndKeepsThePlans) {
  const auto all = {"gpu-01", "gpu-02", "gpu-03", "gpu-04"};
  cut_off(all, true);
  run_for(30s);
  const uint64_t version = cluster.collector().plans().version("gpu-01");
  const Time began = lose_for(30s, "leaf-0:swp50", 0.1);
  run_for(60s);
  EXPECT_EQ(cluster.collector().plans().version("gpu-01"), version);
  for (int restart = 0; restart < 2; ++restart) {
    cluster.start_collector();
    run_for(50s);
  }
  EXPECT_TRUE(cluster.evidence().last_tick().cut_off());
  EXPECT_EQ(cluster.collector().planner().pool().size(), 8U);
  cut_off(all, false);
  run_for(60s);
  EXPECT_FALSE(cluster.evidence().last_tick().cut_off());
  ASSERT_THAT(verdicts(), ElementsAre(kOverUplinkLoss));
  expect_near(incidents().at(0).opened_at(), began);
}

TEST_P(Outages, HalfOfTheAgentsFallingSilentIsTheirOwnTrouble) {
  cut_off({"gpu-01", "gpu-02"}, true);
  run_for(45s);
  EXPECT_FALSE(cluster.evidence().last_tick().cut_off());
  EXPECT_THAT(verdicts(), ::testing::UnorderedElementsAre("open agent_silent gpu-02",
                                                          "open agent_silent gpu-01"));
}

TEST_P(Outages, OneAgentThatWasCutOffStillTellsOfItsCable) {
  cut_off({"gpu-01"}, true);
  run_for(220s);
  const Time began = lose_for(30s, "gpu-01:eth0", 0.2);
  run_for(130s);
  cut_off({"gpu-01"}, false);
  run_for(60s);
  ASSERT_THAT(verdicts(), ElementsAre("resolved agent_silent gpu-01",
                                      ::testing::StartsWith("resolved packet_loss gpu-01:eth0")));
  expect_near(incidents().at(1).opened_at(), began);
}

TEST_P(Outages, OneAgentWithNothingToTellIsNotGoneBackTo) {
  cut_off({"gpu-01"}, true);
  run_for(150s);
  cut_off({"gpu-01"}, false);
  run_for(60s);
  EXPECT_EQ(reviews, 0);
  EXPECT_THAT(verdicts(), ElementsAre("resolved agent_silent gpu-01"));
}

TEST_P(Outages, ALogWithNothingLateIsToldAsItIs) {
  lose_for(20s, "leaf-0:swp50", 0.1);
  const Scratch scratch;
  analyzer::Retelling retelling({kStart, cluster.now()}, 0,
                                must(analyzer::LateShelf::create(scratch.path() / "late")));
  analyzer::Engine engine;
  int count = 0;
  while (!retelling.has_ended()) {
    if (const auto query = retelling.wanted()) {
      must(retelling.take(read_log(cluster.log(), *query)));
    } else if (const wire::LogBatch* told = must(retelling.next(engine.evidence()))) {
      ASSERT_EQ(told->records(0).SerializeAsString(),
                cluster.log().records(count++).SerializeAsString());
      engine.apply(*told);
    }
  }
  EXPECT_EQ(count, cluster.log().records_size());
}

TEST_P(Outages, WhatIsOlderThanTheLogIsSaidToBeLost) {
  const auto lost_of = [&](Time from) {
    stored::LateSpell spell;
    spell.set_from_us(to_micros(from));
    spell.set_to_us(to_micros(cluster.now()));
    const Scratch scratch;
    analyzer::Review review(spell, must(analyzer::LateShelf::create(scratch.path() / "late")));
    must(review.take(read_log(cluster.log(), review.wanted().value_or(""))));
    return review.beyond_the_log();
  };
  EXPECT_EQ(lost_of(kStart - 1h), (analyzer::Interval{kStart - 1h, kStart}));
  EXPECT_EQ(lost_of(kStart + 1s), std::nullopt);
}

TEST(LateSpells, ReportsThatComeBeforeTheTickThatEndsAGapCount) {
  const auto spells_after = [](Duration gap) {
    analyzer::LateSpells spells;
    wire::Record record;
    record.set_cursor(1);
    record.set_at_us(to_micros(kStart + 5min - gap));
    record.mutable_tick()->set_listening_since_us(to_micros(kStart));
    spells.note(record);
    record.set_cursor(2);
    record.set_at_us(to_micros(kStart + 5min));
    record.mutable_report()->mutable_report()->set_start_us(to_micros(kStart + 2min));
    record.mutable_report()->mutable_report()->set_end_us(to_micros(kStart + 2min + 10s));
    spells.note(record);
    return spells.pending();
  };
  EXPECT_EQ(spells_after(4min), (analyzer::Interval{kStart + 2min, kStart + 2min + 10s}));
  EXPECT_EQ(spells_after(1s), std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(Seeds, Outages, ::testing::Range<uint64_t>(1, 1 + seed_count()));

}  // namespace
}  // namespace fabricscope::testing
