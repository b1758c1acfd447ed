// Each guard refuses what it is for, says why, and lets the rest through.
#include "analyzer/recovery/capacity.h"
#include "analyzer/recovery/duty.h"
#include "proto/fabric.pb.h"
#include "tests/recovery/matchers.h"
#include "tests/recovery/operated.h"

namespace fabricscope::recovery {
namespace {

using sim::FaultKind;

void run_job(Operated& fabric, const char* hosts, bool ended = false) {
  api::JobDeclaration job;
  job.set_id("4711");
  job.add_hosts(hosts);
  job.set_ended(ended);
  must(fabric.sim.declare(job));
}

TEST(Guards, SuspectsThatCannotBeToldApartAreLeftAlone) {
  // With one host to a leaf and one uplink, the same flows cross both cables.
  sim::Options options = small_fabric();
  options.fabric = {.shape = sim::Shape::kTwoTier, .nics = 2, .nics_per_host = 1, .radix = 2};
  Operated fabric(one_hook(), options);
  fabric.lose("gpu-01:eth0");
  fabric.run_for(3min);
  EXPECT_THAT(fabric.states(), ElementsAre("refused: ambiguous")) << fabric.told();
  EXPECT_THAT(fabric.action().reason(), HasSubstr("needs 99%"));
}

TEST(Guards, ALeafKeepsHalfItsUplinksWhateverTookTheOthers) {
  Operated fabric;
  const sim::FaultId cut =
      fabric.sim.inject({.kind = FaultKind::kDown, .at = fabric.sim.device("spine-3")});
  fabric.sim.drain(fabric.sim.cable("leaf-0:swp7"));
  fabric.run_for(3min);
  fabric.lose("leaf-0:swp5");
  fabric.run_for(2min);
  EXPECT_THAT(fabric.states(), ElementsAre("refused: uplinks")) << fabric.told();
  EXPECT_EQ(fabric.action().reason(),
            "Without it, leaf-0 would be left with 1 of its 4 uplinks, and must keep 50%.");

  fabric.sim.heal(cut);
  EXPECT_LT(fabric.run_until_calls(1, 8min), 8min) << fabric.told();
}

TEST(Guards, NoCableOfAnSrv6PlaneIsDisabled) {
  wire::Topology message = sim::build(small_fabric().fabric).to_message();
  message.set_segment_block(IpAddress::parse("fcbb:bb00::").value().bytes());
  uint32_t segment = 0;
  for (wire::Topology::Device& it : *message.mutable_devices()) it.set_segment(++segment);
  Operated fabric(one_hook(), small_fabric(), must(Topology::from_message(message)));
  fabric.lose("leaf-0:swp5");
  fabric.run_for(2min);
  EXPECT_THAT(fabric.states(), ElementsAre("refused: denylist")) << fabric.told();
}

TEST(Guards, NoPortGoesFromUnderARunningJob) {
  Operated fabric;
  run_job(fabric, "gpu-[01-02]");
  fabric.lose("gpu-01:eth0");
  fabric.lose("leaf-1:swp5");
  fabric.run_for(2min);
  EXPECT_THAT(fabric.states(), Contains("refused: running_job")) << fabric.told();
  ASSERT_THAT(fabric.calls, SizeIs(1));
  EXPECT_FALSE(fabric.calls[0].request.target().has_host());

  // Not knowing of a job is not knowing that there is none.
  fabric.sim.collector().follow_scheduler(fabric.sim.now(), "slurm", fail("no controller"));
  run_job(fabric, "gpu-[01-02]", true);
  fabric.run_for(20s);
  EXPECT_THAT(fabric.told(), HasSubstr("Whether a job runs on gpu-01 is not known"));
  fabric.sim.collector().follow_scheduler(fabric.sim.now(), "slurm", std::vector<wire::Job>());
  fabric.sim.collector().follow_maintenance(fabric.sim.now(), "slurm", {fail("no sinfo")});
  EXPECT_LE(fabric.run_until_calls(2, 1min), 10s);
}

TEST(Guards, AFailedTrialWaitsForAJobThatHasStarted) {
  Operated fabric;
  fabric.lose("gpu-01:eth0");
  fabric.run_until_state("applied", 3min);
  run_job(fabric, "gpu-01");
  fabric.run_for(4min);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo trial")) << fabric.told();
  EXPECT_THAT(fabric.action().flag(), HasSubstr("cannot go out again. Job 4711"));
  run_job(fabric, "gpu-01", true);
  EXPECT_LE(fabric.run_until_calls(3, 1min), 5s);
}

TEST(Guards, NoHostIsCutOff) {
  sim::Options options = small_fabric();
  options.fabric.nics_per_host = 1;
  Operated fabric(one_hook(), options);
  fabric.lose("gpu-01:eth0");
  fabric.run_for(2min);
  EXPECT_THAT(fabric.states(), ElementsAre("refused: cut_off")) << fabric.told();
  EXPECT_THAT(fabric.action().reason(), HasSubstr("gpu-01 would be left with no link"));
}

TEST(Guards, OnlySoMuchIsOutAtOnceAndOnlySoMuchIsDoneInAnHour) {
  Operated fabric(one_hook("", "guards: {max_links_out: 1, max_actions_per_hour: 2}"));
  const sim::FaultId first = fabric.lose("leaf-0:swp5");
  fabric.run_for(30s);
  const sim::FaultId second = fabric.lose("leaf-3:swp6");
  fabric.run_for(90s);
  EXPECT_THAT(fabric.states(), ElementsAre("verifying", "refused: cap")) << fabric.told();
  fabric.sim.heal(first);
  fabric.run_until_calls(3, 8min);
  EXPECT_EQ(fabric.states().at(0), "undone");
  fabric.sim.heal(second);
  fabric.run_for(6min);
  fabric.lose("leaf-6:swp7");
  fabric.run_for(2min);
  EXPECT_THAT(fabric.states(), ElementsAre("undone", "undone", "refused: rate")) << fabric.told();
  fabric.run_until_calls(5, 1h);
  EXPECT_THAT(fabric.calls.at(4).at - fabric.calls[0].at, AllOf(Ge(1h), Le(1h + 5s)));
}

TEST(Guards, WhatHasJustReturnedIsLeftAloneForAWhile) {
  Operated fabric(one_hook("", "guards: {cooldown_seconds: 300}"));
  fabric.lose("leaf-0:swp5");
  fabric.run_until_calls(1, 2min);
  fabric.sim.heal();
  fabric.run_until_state("undone", 8min);
  fabric.lose("spine-0:swp1");
  fabric.run_for(2min);
  EXPECT_THAT(fabric.states(), ElementsAre("undone", "refused: cooldown")) << fabric.told();
  EXPECT_THAT(fabric.run_until_calls(3, 5min), AllOf(Ge(175s), Le(190s)));
}

TEST(Guards, NothingIsDoneOnABacklog) {
  Operated fabric;
  fabric.stale = "The analyzer is 9,000 records behind the collector.";
  fabric.sim.inject({.at = fabric.sim.link("leaf-0:swp5"), .loss = 0.05, .lasting = 90s});
  fabric.run_for(100s);
  EXPECT_THAT(fabric.states(), ElementsAre("refused: stale"));
  EXPECT_EQ(fabric.action().reason(), fabric.stale);
  fabric.run_for(15s);
  fabric.stale.reset();
  fabric.run_for(20s);
  EXPECT_THAT(fabric.action().reason(), HasSubstr("has not been seen since"));
  fabric.run_for(3min);
  EXPECT_THAT(fabric.calls, IsEmpty());
}

TEST(Guards, AnAnalyzerThatWasFrozenWaitsForNewEvidence) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.sim.run_for(2min);
  EXPECT_THAT(fabric.run_until_calls(1, 1min), AllOf(Ge(10s), Le(20s)));
}

TEST(Guards, APauseOutlastsARestartAndLetsOnlyAnOperatorUndo) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.run_until_calls(1, 2min);
  fabric.run_for(5s);
  fabric.recovery().pause(fabric.sim.now(), order_by("root"));
  fabric.restart();
  fabric.lose("leaf-4:swp7");
  fabric.run_for(5min);
  EXPECT_THAT(fabric.states(), ElementsAre("applied", "refused: paused"));
  EXPECT_THAT(fabric.calls, SizeIs(1));

  must(fabric.recovery().undo(fabric.moment(), fabric.actions()[0].id(), order_by("root")));
  fabric.run_for(5s);
  fabric.recovery().resume(order_by("root"));
  fabric.run_for(10s);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo operator", "apply fault"));
}

TEST(Guards, APauseStopsTheRetryOfATrial) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.run_until_calls(2, 5min);
  fabric.outcome_of = [](const auto&) { return HookOutcome{HookOutcome::kNotHeard, "busy"}; };
  fabric.recovery().pause(fabric.sim.now(), order_by("root"));
  fabric.run_for(11min);
  EXPECT_THAT(fabric.calls, SizeIs(2));
  EXPECT_THAT(fabric.action().flag(), HasSubstr("held back. root has paused"));

  fabric.outcome_of = nullptr;
  fabric.recovery().resume(order_by("root"));
  EXPECT_LE(fabric.run_until_state("on_trial", 1min), 3s);
  EXPECT_FALSE(fabric.action().has_flag());
}

TEST(Guards, ATakeoverSaysWhatItFoundThoughRecoveryWasPaused) {
  Operated fabric;
  fabric.recovery().pause(fabric.sim.now(), order_by("root"));
  fabric.recovery().pause(fabric.sim.now(), order_by("another"));
  api::Order takeover = order_by(kByTakeover);
  takeover.set_note("the other had drained gpu-01");
  fabric.recovery().pause(fabric.sim.now(), takeover);
  EXPECT_THAT(fabric.recovery().warnings(),
              ::testing::Contains(HasSubstr("had drained gpu-01. root had paused it before")));
}

// Every third cable between switches, or every third host.
std::vector<sim::FaultId> break_a_third(Operated& fabric, FaultKind kind) {
  std::vector<sim::FaultId> faults;
  const Topology& topology = fabric.sim.topology();
  for (uint32_t link = 2; link < topology.link_count(); link += 6)
    faults.push_back(
        fabric.sim.inject({.kind = kind, .at = Place::cable(LinkId{link}), .loss = 0.05}));
  return faults;
}

TEST(Breaker, TripsWhenAThirdOfTheFabricFailsInADryRunToo) {
  for (const FaultKind kind : {FaultKind::kLoss, FaultKind::kDown}) {
    const std::string hooks = "hooks: [{name: out, kinds: [packet_loss, link_down], command: [x]}]";
    Operated fabric(kind == FaultKind::kLoss ? "mode: live\n" + hooks : hooks);
    break_a_third(fabric, kind);
    fabric.run_for(3min);
    EXPECT_TRUE(fabric.recovery().status(fabric.moment()).has_breaker()) << fabric.told();
    EXPECT_THAT(fabric.states(), Contains("refused: breaker"));
    EXPECT_THAT(fabric.states(), Each(HasSubstr("refused"))) << fabric.told();
  }
}

TEST(Breaker, NeverBlocksAnUndoAndClosesAfterCalm) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.run_until_calls(1, 2min);
  fabric.sim.heal();
  for (const char* host : {"gpu-05", "gpu-06", "gpu-07", "gpu-08"}) fabric.sim.kill_agent(host);
  const auto is_tripped = [&] { return fabric.recovery().status(fabric.moment()).has_breaker(); };
  ASSERT_LT(fabric.run_until(is_tripped, 1min), 1min);
  fabric.restart();
  EXPECT_LT(fabric.run_until_state("undone", 8min), 8min) << fabric.told();
  EXPECT_TRUE(is_tripped());

  for (const char* host : {"gpu-05", "gpu-06", "gpu-07", "gpu-08"}) fabric.sim.start_agent(host);
  EXPECT_THAT(fabric.run_until([&] { return !is_tripped(); }, 15min), AllOf(Ge(10min), Le(11min)));
}

TEST(Breaker, StaysClosedAfterAResetAndForWhatIsNoMassEvent) {
  Operated fabric;
  const auto is_tripped = [&] { return fabric.recovery().status(fabric.moment()).has_breaker(); };
  // A quarter of the cables, and only two faults.
  for (const char* name : {"spine-2", "spine-3"})
    fabric.sim.inject({.kind = FaultKind::kDown, .at = fabric.sim.device(name), .lasting = 2min});
  EXPECT_EQ(fabric.run_until(is_tripped, 7min), 7min) << fabric.told();

  // A backlog that tells of a mass event which is over.
  const auto each_host = [&](auto what) {
    for (const char* host : {"gpu-05", "gpu-06", "gpu-07", "gpu-08"}) (fabric.sim.*what)(host);
  };
  fabric.stale = "behind";
  each_host(&sim::Simulation::kill_agent);
  fabric.run_for(1min);
  each_host(&sim::Simulation::start_agent);
  fabric.run_for(30s);
  fabric.stale.reset();
  EXPECT_EQ(fabric.run_until(is_tripped, 1min), 1min);

  each_host(&sim::Simulation::kill_agent);
  ASSERT_LT(fabric.run_until(is_tripped, 1min), 1min);
  fabric.run_for(20s);
  fabric.recovery().reset_breaker(fabric.moment(), order_by("root"));
  EXPECT_EQ(fabric.run_until(is_tripped, 1min), 1min);
}

class Spare : public ::testing::Test {
 protected:
  LinkId link(const char* port) const { return link_from(must(topology.port_named(port))); }
  std::string cut_by(const char* port) const {
    return capacity.cut_off(std::vector{link(port)}).value_or("");
  }

  // Pods of four leaves and four spines; leaves' and spines' swp5 to swp8 lead up.
  Topology topology = sim::build({sim::Shape::kThreeTier, 32, 1, 1, 8});
  Capacity capacity{topology};
};

TEST_F(Spare, TwoLeavesMustKeepASpineInCommon) {
  for (const char* port : {"leaf-0:swp5", "leaf-0:swp6", "leaf-1:swp7"}) capacity.lose(link(port));
  EXPECT_EQ(cut_by("leaf-1:swp5"), "");
  EXPECT_EQ(capacity.too_few_uplinks(std::vector{link("leaf-1:swp8")}, 0.5, {}), std::nullopt);
  EXPECT_EQ(cut_by("leaf-1:swp8"), "the hosts of leaf-1 would have no route to those of leaf-0");
}

TEST_F(Spare, ASpineKeepsItsUplinksToo) {
  for (const char* port : {"spine-0:swp5", "spine-0:swp6"}) capacity.lose(link(port));
  EXPECT_THAT(capacity.too_few_uplinks(std::vector{opposite(link("spine-0:swp7"))}, 0.5, {}),
              ::testing::Optional(HasSubstr("spine-0 would be left with 1 of its 4")));
  EXPECT_EQ(capacity.too_few_uplinks(std::vector{link("spine-0:swp7")}, 0.25, {}), std::nullopt);
}

TEST_F(Spare, CablesThatDiscoveryHasDroppedStillCount) {
  const std::vector cable{link("leaf-0:swp5")};
  for (int missing = 0; missing < 3; ++missing) {
    EXPECT_EQ(capacity.too_few_uplinks(cable, 0.5, {}), std::nullopt);
    capacity.miss(*topology.find_device("spine-0"), *topology.find_device("leaf-0"));
  }
  EXPECT_THAT(capacity.too_few_uplinks(cable, 0.5, {}),
              ::testing::Optional(HasSubstr("3 of its 7")));
}

TEST(SpareCapacity, IsBySpeedAndOnAnyShapeOfFabric) {
  Topology topology;
  std::vector<DeviceId> leaves;
  for (const char* name : {"a", "b"}) {
    leaves.push_back(topology.add_device(name, false));
    for (const char* port : {"1", "2"})
      topology.add_cable({topology.add_device(std::string(name) + port, true), "eth0"},
                         {leaves.back(), port});
  }
  const LinkId across = topology.add_cable({leaves[0], "peer"}, {leaves[1], "peer"});
  EXPECT_THAT(Capacity(topology).cut_off(std::vector{across}),
              ::testing::Optional(HasSubstr("no route")));

  const DeviceId spine = topology.add_device("spine", false);
  const LinkId fast = topology.add_cable({leaves[0], "up1"}, {spine, "1"}, 400);
  const LinkId slow = topology.add_cable({leaves[0], "up2"}, {spine, "2"}, 100);
  topology.add_cable({leaves[1], "up1"}, {spine, "3"}, 400);
  const Capacity capacity(topology);
  EXPECT_EQ(capacity.cut_off(std::vector{across}), std::nullopt);
  EXPECT_EQ(capacity.too_few_uplinks(std::vector{slow}, 0.5, {}), std::nullopt);
  EXPECT_THAT(capacity.too_few_uplinks(std::vector{fast}, 0.5, {}),
              ::testing::Optional(HasSubstr("100 of its 500 Gb/s")));
}

}  // namespace
}  // namespace fabricscope::recovery
