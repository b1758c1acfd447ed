// Pause storms, deadlocks, and the pauses that are only congestion.
#include "tests/scenarios/counted_fabric.h"
#include "tests/sim/storm.h"

namespace fabricscope::sim {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

class Pauses : public CountedFabric {
 protected:
  explicit Pauses(const CounterOptions& counters = {})
      : CountedFabric(build({Shape::kThreeTier, 64, 1, 4}), counters) {}

  DeviceId device(const std::string& name) const { return DeviceId{sim.device(name).id}; }

  Storm storm{sim};
};

TEST_F(Pauses, AStormAcrossThreeTiersIsOneIncidentAtItsOrigin) {
  storm.start_at(sim.port_named("gpu-07:eth2"));
  expect_only("pfc_storm gpu-07:eth2", 50s);
  expect_only("pfc_storm gpu-07:eth2", 3min);
  EXPECT_EQ(incident().severity(), "page");
  EXPECT_THAT(incident().advice(), AllOf(StartsWith("Look at this receiver"),
                                         HasSubstr("Disabling " + far_name("gpu-07:eth2"))));
  EXPECT_THAT(told(),
              AllOf(HasSubstr("98% of the time on priority 3"), HasSubstr("hold back 16 hosts")));
  storm.end();
  expect_resolved(3min);
}

class PausesAtAnyMoment : public Pauses, public ::testing::WithParamInterface<int> {};

TEST_P(PausesAtAnyMoment, WhicheverDeviceIsReadFirst) {
  sim.run_for(GetParam() * 1s);
  const std::string nic = fmt::format("gpu-{:02}:eth{}", 1 + GetParam(), GetParam() % 4);
  storm.start_at(sim.port_named(nic));
  expect_only("pfc_storm " + nic, 1min);
  storm.end();
  expect_resolved(3min);
  EXPECT_EQ(sim.verdicts().at(0), "pfc_storm " + nic);
}

INSTANTIATE_TEST_SUITE_P(, PausesAtAnyMoment, ::testing::Values(1, 4, 7));

TEST_F(Pauses, AStormThatStopsEverythingIsStillOneIncident) {
  storm.start_at(sim.port_named("gpu-07:eth2"), 1);
  expect_only("pfc_storm gpu-07:eth2", 2min);
  storm.end();
  expect_resolved(3min);
}

TEST_F(Pauses, AStormDoesNotHideACorruptingCableInItsWay) {
  far_port("gpu-01:eth0").per_second[Metric::RX_CRC_ERRORS] = 5;
  sim.run_for(1min);
  storm.start_at(sim.port_named("gpu-07:eth2"));
  sim.run_for(2min);
  EXPECT_THAT(sim.verdicts(),
              UnorderedElementsAre(on_link("corruption", "gpu-01:eth0"), "pfc_storm gpu-07:eth2"));
  EXPECT_EQ(sim.open().size(), 2);
}

TEST_F(Pauses, AHostWhoseNicsAllPauseIsOneOrigin) {
  for (const char* nic : {"gpu-03:eth0", "gpu-03:eth1", "gpu-03:eth2", "gpu-03:eth3"})
    storm.stall(opposite(link(nic)), 0.95);
  expect_only("pfc_storm gpu-03", 2min);
}

TEST_F(Pauses, ASwitchThatNothingPausesIsTheOrigin) {
  storm.back_up_to(device("spine-1"), 0.97);
  expect_only("pfc_storm spine-1", 2min);
}

TEST_F(Pauses, ARingOfStuckLinksIsADeadlock) {
  const Topology& topology = sim.topology();
  const std::array ring = {device("leaf-0"), device("spine-0"), device("leaf-1"),
                           device("spine-1")};
  for (size_t at = 0; at < ring.size(); ++at) {
    for (const PortId from : topology.device(ring[at]).ports) {
      if (topology.owner(far_end(from)) == ring[(at + 1) % ring.size()])
        storm.stall(link_from(from), 1);
      if (topology.is_nic(far_end(from))) storm.stall(link_into(from), 1);
    }
  }
  sim.run_for(2min);
  ASSERT_EQ(sim.all().size(), 1) << ::testing::PrintToString(sim.verdicts());
  EXPECT_EQ(incident().kind(), "pfc_storm");
  EXPECT_EQ(incident().summary(), "PFC deadlock among leaf-0, spine-0, leaf-1 and spine-1");
  EXPECT_EQ(incident().suspects_size(), 4);
}

TEST_F(Pauses, IncastBehindAFullLinkIsCongestionAndNoStorm) {
  sim.counters().set_load(link("leaf-0:swp1"), 0.99);
  for (const PortId into : sim.topology().device(device("leaf-0")).ports) {
    if (into == sim.port_named("leaf-0:swp1")) continue;
    sim.counters().set_paused(link_into(into), 0.85);
    sim.counters().set_load(link_into(into), 0.14);
  }
  expect_quiet(150s);
  expect_only(on_link("congestion", "leaf-0:swp1"), 1min);
  EXPECT_EQ(incident().severity(), "info");
}

TEST_F(Pauses, AFewSecondsOfPausesAreNoStorm) {
  for (int round = 0; round < 4; ++round) {
    sim.counters().set_paused(link("leaf-0:swp1"), 1);
    expect_quiet(7s);
    sim.counters().set_paused(link("leaf-0:swp1"), 0);
    expect_quiet(66s);
  }
}

TEST_F(Pauses, GlobalPauseWithNoDropsIsASlowReceiver) {
  far_port("leaf-0:swp1").per_second[Metric::TX_PAUSE_MICROSECONDS] = 220'000;
  expect_only("congestion " + far_name("leaf-0:swp1"), 2min);
  EXPECT_THAT(incident().advice(), StartsWith("Look at this receiver"));
  EXPECT_THAT(told(), HasSubstr("22% of the time by link-level pause"));
}

TEST_F(Pauses, AStormOutlastsItsPollers) {
  storm.start_at(sim.port_named("gpu-07:eth2"));
  sim.run_for(50s);
  for (const char* poller : Counters::kPollers) sim.counters().kill_poller(poller);
  expect_only("pfc_storm gpu-07:eth2", 2min);
}

TEST_F(Pauses, AStormThatComesInPulsesIsOneStorm) {
  for (int pulse = 0; pulse < 5; ++pulse) {
    storm.start_at(sim.port_named("gpu-07:eth2"));
    sim.run_for(12s);
    storm.end();
    sim.run_for(28s);
  }
  expect_only("pfc_storm gpu-07:eth2", 0s);
}

TEST_F(Pauses, IncastInBurstsIsNoStormEither) {
  for (int second = 0; second < 170; ++second) {
    const double on = second % 5 == 0 ? 0 : 1;
    sim.counters().set_load(link("leaf-0:swp1"), on);
    for (const PortId into : sim.topology().device(device("leaf-0")).ports) {
      if (into == sim.port_named("leaf-0:swp1")) continue;
      sim.counters().set_paused(link_into(into), 0.85 * on);
      sim.counters().set_load(link_into(into), 0.14 * on);
    }
    expect_quiet(1s);
  }
}

TEST_F(Pauses, ABlipEveryHalfMinuteIsNoSlowReceiver) {
  for (int second = 0; second < 240; ++second) {
    sim.counters().set_paused(link("leaf-0:swp1"), second % 30 < 2 ? 1 : 0);
    sim.run_for(1s);
  }
  expect_quiet(0s);
}

TEST_F(Pauses, NorIsEveryHostAtOnce) {
  for (const PortId nic : sim.topology().nics()) sim.counters().set_paused(link_into(nic), 0.12);
  expect_quiet();
}

class PausesByFramesAlone : public Pauses {
 protected:
  PausesByFramesAlone() : Pauses({.switches_time_pauses = false}) {}
};

TEST_F(PausesByFramesAlone, AreStillFollowedToTheOrigin) {
  storm.start_at(sim.port_named("gpu-07:eth2"));
  expect_only("pfc_storm gpu-07:eth2", 2min);
}

TEST_F(PausesByFramesAlone, ManyFramesOnALinkThatCarriesTrafficAreNoStorm) {
  const std::string from = "spine-0:swp1";
  sim.counters().set_load(link(from), 0.9);
  port(from).per_second[{Metric::RX_PFC_FRAMES, Counters::kPriority}] =
      far_port(from).per_second[{Metric::TX_PFC_FRAMES, Counters::kPriority}] = 200'000;
  expect_quiet(2min);
  sim.counters().set_load(link(from), 0.08);
  expect_quiet(2min);
}

class PausesAtNicsAlone : public Pauses {
 protected:
  PausesAtNicsAlone() : Pauses({.polls_switches = false}) {}
};

TEST_F(PausesAtNicsAlone, StillNameANicThatStartsThem) {
  storm.start_at(sim.port_named("gpu-07:eth2"));
  expect_only("pfc_storm gpu-07:eth2", 2min);
  EXPECT_THAT(told(), HasSubstr("cannot be followed further"));
}

TEST_F(PausesAtNicsAlone, SayThatASwitchThatStartsThemCannotBeNamed) {
  storm.back_up_to(device("spine-1"), 0.97);
  sim.run_for(2min);
  ASSERT_EQ(sim.all().size(), 1) << ::testing::PrintToString(sim.verdicts());
  EXPECT_THAT(incident().summary(), StartsWith("Pause storm at or beyond"));
  EXPECT_LT(incident().suspects(0).confidence(), 0.5);
}

}  // namespace
}  // namespace fabricscope::sim
