// Switches that hash alike, and the honest imbalance that resembles them.
#include "tests/sim/polarization.h"

#include <gmock/gmock.h>

#include "analyzer/api/balance.h"

namespace fabricscope::sim {
namespace {

// Two pods of four leaves and four spines.
Options two_pods() {
  return {.fabric = {.shape = Shape::kThreeTier, .nics = 32, .nics_per_host = 2, .radix = 8},
          .noise = Noise::none()};
}

std::set<std::string> first_pod(const Simulation& sim) {
  return pod_of(sim.topology(), DeviceId{sim.device("leaf-0").id});
}

std::string polarization_note(const api::Incident& incident, const std::string& type) {
  for (const api::Evidence& it : incident.evidence()) {
    if (it.type() == type) return it.text();
  }
  return "";
}

TEST(Polarization, NamesThePodThatSharesASeedAndResolvesWithNewOnes) {
  Simulation sim(two_pods());
  set_hashes(sim, first_pod(sim), {.seed = 7});
  ASSERT_LT(sim.run_until_incident(3min), 90s);
  const api::Incident incident = sim.open().at(0);
  EXPECT_EQ(suspect_names(incident), first_pod(sim));
  EXPECT_THAT(incident.summary(), ::testing::HasSubstr("12 links unused"));
  EXPECT_THAT(polarization_note(incident, "capacity"), ::testing::HasSubstr("75%"));
  EXPECT_THAT(incident.advice(), ::testing::HasSubstr("does not cure a CRC"));

  set_hashes(sim, first_pod(sim), {.seed = 7}, true);
  EXPECT_LT(sim.run_until_resolved(5min), 3min);
  EXPECT_THAT(sim.verdicts(), ::testing::ElementsAre("hash_polarization leaf-0"));
}

TEST(Polarization, ThatBeginsLaterIsNotTakenForLinksThatAreDown) {
  const Fabric parallel{Shape::kTwoTier, 32, 4, 2, 16};
  for (const Fabric& fabric : {two_pods().fabric, parallel}) {
    Simulation sim({.fabric = fabric, .noise = Noise::none()});
    const std::set<std::string> alike =
        fabric.shape == Shape::kThreeTier ? first_pod(sim) : switches_of(sim.topology());
    sim.run_for(3min);
    set_hashes(sim, alike, {.seed = 7});
    sim.run_for(8min);
    const auto balance = analyzer::describe_balance(sim.engine().evidence(), sim.open(), "spine-0");
    EXPECT_THAT(balance.value().DebugString(), ::testing::Not(::testing::HasSubstr("drained")));
    set_hashes(sim, alike, {.seed = 7}, true);
    EXPECT_LT(sim.run_until_resolved(5min), 5min);
    EXPECT_THAT(sim.verdicts(), ::testing::ElementsAre(::testing::StartsWith("hash_polarization")));
  }
}

TEST(Polarization, DoesNotHideALeafsDrainedCable) {
  Simulation sim(two_pods());
  set_hashes(sim, first_pod(sim), {.seed = 7});
  ASSERT_LT(sim.run_until_incident(3min), 90s);
  sim.drain(sim.cable("leaf-0:swp5"));
  sim.run_for(3min);
  ASSERT_EQ(sim.open().size(), 2U);
  EXPECT_THAT(sim.verdicts(), ::testing::Contains(::testing::StartsWith("link_down leaf-0:swp5")));
}

TEST(Polarization, ClosesATicketForALinkThatItHadEmptied) {
  Simulation sim(two_pods());
  sim.run_for(30s);
  // To traces this is the same as a hash that has left that link first.
  sim.drain(sim.link("spine-1:swp5"));
  ASSERT_LT(sim.run_until_incident(10min), 10min);
  sim.undrain(sim.link("spine-1:swp5"));
  set_hashes(sim, first_pod(sim), {.seed = 7});
  sim.run_for(3min);
  ASSERT_EQ(sim.open().size(), 1U);
  EXPECT_EQ(sim.open()[0].kind(), "hash_polarization");
  EXPECT_THAT(sim.all().at(0).DebugString() + sim.all().at(1).DebugString(),
              ::testing::HasSubstr("hash polarization explains"));
}

TEST(Polarization, OutlastsNewSeedsOnACrcAndThenSaysSo) {
  Simulation sim(two_pods());
  set_hashes(sim, switches_of(sim.topology()), {.is_crc = true, .seed = 7});
  ASSERT_LT(sim.run_until_incident(3min), 90s);
  set_hashes(sim, switches_of(sim.topology()), {.is_crc = true, .seed = 7}, true);
  sim.run_for(3min);
  ASSERT_EQ(sim.all().size(), 1U);
  EXPECT_THAT(sim.open().at(0).advice(), ::testing::HasSubstr("no seed will cure it"));
}

TEST(Polarization, IsFoundBetweenTiersThatAreNotAdjacent) {
  Simulation sim(two_pods());
  std::set<std::string> alike = switches_of(sim.topology());
  std::erase_if(alike, [](const std::string& it) { return it.starts_with("spine"); });
  set_hashes(sim, alike, {.seed = 7});
  ASSERT_LT(sim.run_until_incident(3min), 3min);
  EXPECT_EQ(suspect_names(sim.open().at(0)), alike);
}

TEST(Polarization, IsTheSameIncidentAfterARestartBeforeItOpens) {
  Simulation sim(two_pods());
  wire::LogBatch log;
  log.set_log_id("simulated");
  sim.on_record = [&](const wire::Record& it) {
    *log.add_records() = it;
    log.set_head(it.cursor());
  };
  set_hashes(sim, first_pod(sim), {.seed = 7});
  sim.run_for(25s);
  const stored::Progress progress = sim.engine().progress();
  ASSERT_EQ(progress.tracked_size(), 1);
  ASSERT_THAT(sim.open(), ::testing::IsEmpty());
  sim.run_for(40s);

  analyzer::Engine restarted(progress);
  ASSERT_TRUE(restarted.apply(log));
  EXPECT_EQ(restarted.tracker().open().at(0).DebugString(), sim.open().at(0).DebugString());
}

TEST(Polarization, StaysOpenWhileNoLegShowsARecovery) {
  Simulation sim(two_pods());
  set_hashes(sim, first_pod(sim), {.seed = 7});
  ASSERT_LT(sim.run_until_incident(3min), 90s);
  for (const Device& it : sim.topology().devices()) {
    if (it.is_host) sim.stop_agent(it.name);
  }
  sim.run_for(4min);
  EXPECT_EQ(polarizations(sim).at(0).state(), "open");
}

TEST(Polarization, IsNotEvenSuspectedOfWeightsDrainsAndThePlannersChoices) {
  Simulation sim(two_pods());
  sim.reroute([&](Routing& routing) {
    routing.set_weight(LinkId{sim.link("spine-0:swp5").id}, 16);
    routing.set_weight(LinkId{sim.link("spine-1:swp8").id}, 16);
    routing.set_weight(LinkId{sim.link("leaf-0:swp5").id}, 4);
  });
  sim.run_for(30s);
  sim.drain(sim.device("spine-2"));
  sim.drain(sim.device("core-7"));
  sim.drain(sim.cable("spine-4:swp5"));
  const auto is_suspected = [&] {
    const auto& tracked = sim.engine().tracker().tracked();
    return std::any_of(tracked.begin(), tracked.end(),
                       [](const auto& it) { return it.detector() == "hash_polarization"; });
  };
  // Long enough for the planner to have kept or replaced half of the flows by their paths.
  EXPECT_EQ(sim.run_until(is_suspected, 8min), 8min);
}

TEST(Polarization, IsNotJudgedUnderSprayingOrWithoutTraces) {
  for (const Forwarding& forwarding :
       {Forwarding{.spraying = true}, Forwarding{.replies = {.silent = 1}}}) {
    Options options = two_pods();
    options.forwarding = forwarding;
    Simulation sim(options);
    set_hashes(sim, first_pod(sim), {.seed = 7});
    sim.run_for(90s);
    EXPECT_THAT(polarizations(sim), ::testing::IsEmpty());
  }
}

}  // namespace
}  // namespace fabricscope::sim
