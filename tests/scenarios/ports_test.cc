// What ports say of themselves: their state and settings, and how that is read and shown.
#include "analyzer/api/ports.h"

#include "analyzer/api/top.h"
#include "analyzer/cli/render.h"
#include "tests/scenarios/counted_fabric.h"

namespace fabricscope::sim {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

class Ports : public CountedFabric {
 protected:
  explicit Ports(Topology topology = build(kTwoTiers)) : CountedFabric(std::move(topology)) {}
  api::PortView view(const std::string& name) const {
    return analyzer::describe_port(sim.engine().evidence(), sim.open(), name).value();
  }
  api::Top top(const std::string& by) const {
    return analyzer::describe_top(sim.engine().evidence(), by, 3).value();
  }
  api::CounterSource source(const std::string& name) const {
    const api::Status now = status();
    for (const api::CounterSource& it : now.counter_sources()) {
      if (it.name() == name) return it;
    }
    return {};
  }
};

TEST_F(Ports, ALinkThatComesBackSlowerIsOneIncidentForBothEnds) {
  set_speed(uplink, 100);
  expect_only(on_cable("degraded_port", uplink), 90s);
  EXPECT_THAT(incident().summary(), HasSubstr("runs at 100 Gb/s, and the topology says 400"));
  set_speed(uplink, 400);
  expect_resolved(4min);
}

Topology without_speeds(const Topology& topology) {
  wire::Topology message = topology.to_message();
  for (auto& cable : *message.mutable_cables()) cable.clear_speed_gbps();
  return Topology::from_message(message).value();
}

class PortsOfNoStatedSpeed : public Ports {
 protected:
  PortsOfNoStatedSpeed() : Ports(without_speeds(build(kTwoTiers))) {}
};

TEST_F(PortsOfNoStatedSpeed, AreJudgedByTheirPast) {
  set_speed(uplink, 100);
  expect_only(on_cable("degraded_port", uplink), 90s);
  EXPECT_THAT(incident().summary(), HasSubstr("and it used to run at 400"));
}

TEST_F(PortsOfNoStatedSpeed, OrWithANewTransceiverByTheLinksBesideThem) {
  port(uplink).facts.set_transceiver("A");
  far_port(uplink).facts.set_transceiver("B");
  set_speed(uplink, 200);
  expect_only(on_cable("degraded_port", uplink), 90s);
  EXPECT_THAT(incident().summary(), HasSubstr("the links beside it run at 400"));
}

TEST_F(Ports, ALinkThatTrainsUpThroughALowSpeedIsNotDegraded) {
  set_speed(uplink, 100);
  sim.run_for(20s);
  set_speed(uplink, 400);
  expect_quiet();
}

TEST_F(Ports, ANarrowPcieLinkIsTheNics) {
  port("gpu-02:eth1").levels[Metric::PCIE_WIDTH_LANES] = 8;
  expect_only("degraded_port gpu-02:eth1", 90s);
  EXPECT_THAT(incident().advice(), StartsWith("Leave the cable alone"));
}

TEST_F(Ports, ButNotIfEveryHostIsBuiltSo) {
  for (const PortId nic : sim.topology().nics())
    sim.counters().port(nic).levels[Metric::PCIE_WIDTH_LANES] = 8;
  expect_quiet();
}

TEST_F(Ports, PcieErrorsAreADefectOnceTheyAreMany) {
  port("gpu-02:eth1").per_second[Metric::PCIE_CORRECTED_ERRORS] = 0.02;
  expect_quiet(2min);
  port("gpu-02:eth1").per_second[Metric::PCIE_CORRECTED_ERRORS] = 10;
  expect_only("degraded_port gpu-02:eth1", 1min);
}

TEST_F(Ports, FallingLightIsFoundBeforeItsWarning) {
  far_port(uplink).levels[{Metric::RX_POWER_DBM, 3}] = -1;
  expect_quiet(2min);
  far_port(uplink).levels[{Metric::RX_POWER_DBM, 3}] = -3;
  expect_only(on_link("degraded_port", uplink), 100s);
  EXPECT_THAT(incident().summary(), HasSubstr("-3.0 dBm on lane 3, down from 1.0"));
}

TEST_F(Ports, ALaneThatIsNotInUseIsNotDim) {
  far_port(uplink).levels[{Metric::RX_POWER_DBM, 7}] = -40;
  expect_quiet();
}

TEST_F(Ports, RisingCorrectionsAreFoundWithTheirLane) {
  far_port(uplink).per_second[{Metric::FEC_CORRECTED_BITS, 1}] = 4e4;
  expect_quiet();
  far_port(uplink).per_second[{Metric::FEC_CORRECTED_BITS, 1}] = 2e6;
  expect_only(on_link("degraded_port", uplink), 3min);
  EXPECT_THAT(told(), AllOf(HasSubstr("before FEC, up from 1.0e-09"), HasSubstr("Lane 1 of")));
}

TEST_F(Ports, ABondThatHasLostAMemberIsDegraded) {
  port("gpu-02:eth1").facts.set_members_down("ens2f1");
  port("gpu-02:eth1").levels[Metric::SPEED_GBPS] = 200;
  expect_only("degraded_port gpu-02:eth1", 90s);
  EXPECT_THAT(incident().summary(), HasSubstr("has lost ens2f1"));
}

TEST_F(Ports, FlapsTooShortForProbesAreCounted) {
  for (int flap = 0; flap < 3; ++flap) {
    EXPECT_THAT(sim.verdicts(), IsEmpty());
    ++port(uplink).totals[Metric::LINK_DOWNS];
    ++far_port(uplink).totals[Metric::LINK_DOWNS];
    sim.run_for(40s);
  }
  expect_only(on_cable("link_flap", uplink), 0s);
  EXPECT_THAT(told(), HasSubstr("counted 3 link-downs"));
  expect_resolved(7min);
}

TEST_F(Ports, AFlapThatProbesAndCountersBothSeeIsOneIncident) {
  sim.inject({.kind = FaultKind::kFlap, .at = sim.cable(uplink)});
  expect_only(on_cable("link_flap", uplink), 5min);
}

TEST_F(Ports, APortThatIsDownSaysSoUnlessItWasDisabled) {
  port("leaf-1:swp9").levels[Metric::ENABLED] = 0;
  for (const char* from : {"leaf-0:swp9", "leaf-1:swp9"})
    sim.counters().set_down(sim.cable(from), true);
  expect_only(on_cable("link_down", uplink), 1min);
  sim.counters().set_down(sim.cable(uplink), false);
  expect_resolved(4min);
}

TEST_F(Ports, ASwitchRebootIsOneIncidentAndGivesNoFalseRate) {
  port("spine-0:swp1").totals[Metric::RX_CRC_ERRORS] = 3;
  port("spine-0:swp2").totals[Metric::TX_DISCARDS] = 50;
  sim.run_for(6min);
  for (const Duration down_for : {4s, 40s}) {
    sim.inject({.kind = FaultKind::kDown, .at = sim.device("spine-0"), .lasting = down_for});
    for (int step = 0; step < 30; ++step) {
      sim.run_for(10s);
      for (const char* by : {"errors", "discards", "pauses"})
        EXPECT_THAT(top(by).ranking(), IsEmpty());
      EXPECT_LE(top("load").ranking(0).value(), Counters::kUsualLoad * 1.01);
    }
  }
  EXPECT_THAT(sim.verdicts(), ElementsAre("link_down spine-0"));
  EXPECT_THAT(sim.open(), IsEmpty());
  const api::PortView after = view("spine-0:swp1");
  int resets = 0;
  for (const api::PortMinute& it : after.near().history()) {
    EXPECT_LE(it.rx_gbps(), Counters::kUsualLoad * Counters::kSpeedGbps * 1.01);
    resets += it.reset() ? 1 : 0;
  }
  EXPECT_EQ(resets, 2);
}

TEST_F(Ports, AHostWithOtherSettingsThanItsPeersIsOneIncident) {
  for (const char* nic : {"gpu-04:eth0", "gpu-04:eth1"})
    port(nic).levels[Metric::PFC_PRIORITIES] = 0;
  port("gpu-04:eth3").facts.set_firmware("28.36.1010");
  expect_only("misconfiguration gpu-04", 90s);
  EXPECT_EQ(incident().summary(), "gpu-04 differs from its peers in PFC priorities and firmware");
  EXPECT_THAT(told(), HasSubstr("On eth0 and eth1: PFC priorities none, and its peers have 3."));
  for (const char* nic : {"gpu-04:eth0", "gpu-04:eth1"})
    port(nic).levels[Metric::PFC_PRIORITIES] = 8;
  port("gpu-04:eth3").facts.set_firmware("28.39.1002");
  expect_resolved(2min);
}

TEST_F(Ports, AnotherModelOrRailOrHalfOfARollOutIsNotOdd) {
  port("gpu-04:eth3").facts.set_model("MT_0000000223");
  port("gpu-04:eth3").facts.set_firmware("20.39.1002");
  for (int host = 1; host <= 8; ++host) {
    port(fmt::format("gpu-{:02}:eth0", host)).levels[Metric::PFC_PRIORITIES] = 16;
    for (const int nic : {1, 2})
      port(fmt::format("gpu-{:02}:eth{}", host, nic)).facts.set_firmware("28.41.1000");
  }
  expect_quiet();
}

TEST_F(Ports, PollersShareTheSwitchesAndOneTakesOverFromTheOther) {
  std::map<std::string, int> shares;
  const api::Status before = status();
  for (const api::CounterSource& it : before.counter_sources())
    ++shares[it.reader() + " " + it.state()];
  EXPECT_THAT(shares, ElementsAre(Key("poller-1 ok"), Key("poller-2 ok")));

  sim.counters().kill_poller("poller-1");
  expect_quiet(50s);
  const api::Status after = status();
  for (const api::CounterSource& it : after.counter_sources())
    EXPECT_EQ(it.reader() + " " + it.state(), "poller-2 ok");
  EXPECT_EQ(after.ports_counted(), sim.topology().link_count());
}

TEST_F(Ports, AWrongPasswordCostsThatSwitchAloneUntilTheOtherPollerTries) {
  const std::string first = source("leaf-1").reader();
  sim.counters().lock_out(first, "leaf-1");
  sim.run_for(20s);
  EXPECT_EQ(source("leaf-1").state(), "failing");
  EXPECT_THAT(status().warnings(),
              Contains("The counters of leaf-1 are not being read: it refuses the password."));
  EXPECT_EQ(status().ports_counted(), sim.topology().link_count() - 16);
  EXPECT_EQ(view("leaf-1:swp9").near().state(), "stale");
  EXPECT_THAT(cli::render_status(status(), {.counters = true}, sim.now()),
              ContainsRegex("leaf-1 +failing +" + first));

  expect_quiet(80s);
  EXPECT_EQ(source("leaf-1").state(), "ok");
  EXPECT_NE(source("leaf-1").reader(), first);
}

TEST_F(Ports, APortIsShownBesideItsFarEndWithItsHistory) {
  damage(uplink, 2 / share_of(uplink, 1));
  far_port(uplink).facts.set_transceiver("SN\x1b[2J");
  sim.run_for(3min);
  damage(uplink, 0);
  sim.run_for(20s);
  const std::string text = cli::render_port(view(uplink), sim.now());
  EXPECT_THAT(text, AllOf(HasSubstr("corruption"), ContainsRegex("rx_crc_errors +0 +360\n"),
                          ContainsRegex("speed_gbps +400 +400\n"),
                          ContainsRegex("160.0 +0 +0 +0 +\\| +160.0 +120 +0 +0\n"),
                          HasSubstr("Zero at both ends: rx_errors"), Not(HasSubstr("\x1b"))));
  EXPECT_THAT(analyzer::describe_port(sim.engine().evidence(), {}, "leaf-0:spw9").error().message,
              HasSubstr("no port named 'spw9'"));
}

TEST_F(Ports, TopRanksByWhatIsAskedAndLeavesOutTheCalm) {
  port("leaf-1:swp3").per_second[Metric::RX_CRC_ERRORS] = 1;
  port("spine-2:swp1").per_second[Metric::RX_CRC_ERRORS] = 30;
  sim.counters().set_load(link(uplink), 0.9);
  sim.counters().set_paused(link("leaf-2:swp1"), 0.01);
  sim.run_for(6min);
  ASSERT_EQ(top("errors").ranking_size(), 2);
  EXPECT_THAT(
      cli::render_top(top("errors")),
      ContainsRegex("spine-2:swp1 +leaf-0:swp11 +30 +9,[0-9]00 rx_crc_errors\nleaf-1:swp3"));
  EXPECT_EQ(top("load").ranking_size(), 3);
  EXPECT_EQ(top("load").ranking(0).value(), 0.9);
  EXPECT_THAT(cli::render_top(top("pauses")), HasSubstr("leaf-2:swp1"));
  EXPECT_EQ(cli::render_top(top("discards")),
            "No discards in the last 5 min; 128 of 128 ports have the counters.\n");
  EXPECT_FALSE(analyzer::describe_top(sim.engine().evidence(), "heat", 3));
}

TEST_F(Ports, AHostThatRebootsDoesNotFlap) {
  sim.stop_agent("gpu-02");
  sim.run_for(5s);
  for (int stage = 0; stage < 3; ++stage) {
    for (const PortId nic : sim.topology().device(DeviceId{sim.device("gpu-02").id}).ports) {
      sim.inject({.kind = FaultKind::kDown, .at = Place::cable(link_from(nic)), .lasting = 20s});
    }
    sim.run_for(40s);
  }
  sim.start_agent("gpu-02");
  sim.run_for(4min);
  EXPECT_THAT(sim.verdicts(), ElementsAre("agent_silent gpu-02"));
}

TEST_F(Ports, ANewTransmitterMayBeWeakerThanTheOld) {
  port(uplink).facts.set_transceiver("NEW");
  for (uint8_t lane = 0; lane < 4; ++lane)
    far_port(uplink).levels[{Metric::RX_POWER_DBM, lane}] = -2.2;
  expect_quiet();
}

TEST_F(Ports, LightThatIsNoLongerReadProvesNoRecovery) {
  far_port(uplink).levels[{Metric::RX_POWER_DBM, 3}] = -8;
  sim.run_for(100s);
  for (uint8_t lane = 0; lane < 4; ++lane)
    far_port(uplink).levels.erase({Metric::RX_POWER_DBM, lane});
  expect_only(on_link("degraded_port", uplink), 6min);
}

class PortsOfManyHosts : public Ports {
 protected:
  PortsOfManyHosts() : Ports(build({Shape::kTwoTier, 64, 1, 1})) {}
};

TEST_F(PortsOfManyHosts, ACrowdOfOddHostsOpensNoMoreIncidentsAndClosesNone) {
  for (int host = 1; host <= 12; ++host) {
    port(fmt::format("gpu-{:02}:eth0", host)).levels[Metric::PFC_PRIORITIES] = 0;
    if (host == 2) sim.run_for(100s);
  }
  sim.run_for(3min);
  EXPECT_THAT(sim.verdicts(),
              UnorderedElementsAre("misconfiguration gpu-01", "misconfiguration gpu-02"));
  EXPECT_EQ(sim.open().size(), 2);
}

TEST(PortsAcrossAnEdit, OfTheTopologyKeepTheirStateAndTheirIncidents) {
  Simulation sim({.fabric = {Shape::kTwoTier, 32, 1, 4}, .counters = CounterOptions()});
  sim.counters().port(sim.port_named("gpu-02:eth1")).levels[Metric::PCIE_WIDTH_LANES] = 8;
  sim.counters().port(sim.port_named("gpu-04:eth1")).levels[Metric::PFC_PRIORITIES] = 0;
  analyzer::Engine engine;
  sim.on_record = [&](const wire::Record& record) {
    wire::LogBatch batch;
    batch.set_head(record.cursor());
    wire::Record& copy = *batch.add_records() = record;
    // The log states the topology every ten minutes, and this makes each a new version.
    if (copy.has_topology()) copy.mutable_topology()->set_version(record.cursor());
    engine.apply(batch);
  };
  sim.run_for(14min);
  EXPECT_EQ(engine.evidence().generation(), 2);
  EXPECT_EQ(engine.tracker().open().size(), 2);
  EXPECT_THAT(engine.take_resolved(), IsEmpty());
}

}  // namespace
}  // namespace fabricscope::sim
