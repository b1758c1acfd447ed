// Each kind of fault, and what resembles it, on a simulated fabric with the noise of the field.
#include <gmock/gmock.h>

#include "tests/sim/simulation.h"

namespace fabricscope::sim {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

// 32 NICs on 8 hosts, under 8 leaves that each have a cable to each of 4 spines.
Options small_fabric() {
  return {.fabric = {.shape = Shape::kRailOptimized, .nics = 32, .nics_per_host = 4, .radix = 8},
          .seed = 5};
}

class Field : public ::testing::Test {
 protected:
  explicit Field(const Options& options = small_fabric()) : sim(options) {
    sim.warm_up();
    sim.run_for(40s);
  }

  std::string verdict(const std::string& kind, const Place& place) const {
    return kind + " " + sim.name(place);
  }

  api::Incident incident() const {
    for (const api::Incident& it : sim.all()) {
      if (!sim.is_about_noise(it)) return it;
    }
    throw std::runtime_error("there is no incident");
  }

  // The fault raises this one incident in time, which resolves after the repair.
  void expect_named(const Fault& fault, const std::string& kind, Duration within) {
    sim.inject(fault);
    EXPECT_LT(sim.run_until([&] { return sim.verdicts() == std::vector{verdict(kind, fault.at)}; },
                            within),
              within);
    sim.run_for(15s);
    summary = incident().summary();
    sim.heal();
    EXPECT_LT(sim.run_until_resolved(8min), 8min);
    EXPECT_THAT(sim.verdicts(), ElementsAre(verdict(kind, fault.at)));
  }

  Simulation sim;
  const Place uplink = sim.link("leaf-0:swp6");
  const Place cable = sim.cable("leaf-0:swp6");
  std::string summary;
};

TEST_F(Field, FaintLossIsNamedByFollowUpProbes) {
  expect_named({.at = uplink, .loss = 0.001}, "packet_loss", 90s);
}

TEST_F(Field, OneLossInTenThousandIsNamedAndStaysOneIncident) {
  sim.inject({.at = uplink, .loss = 0.0001});
  ASSERT_LT(sim.run_until_incident(15min), 15min);
  sim.run_for(10min);
  EXPECT_EQ(incident().state(), "open");
  sim.heal();
  EXPECT_LT(sim.run_until_resolved(15min), 15min);
  EXPECT_THAT(sim.verdicts(), ElementsAre(verdict("packet_loss", uplink)));
}

TEST_F(Field, ALinkAtFourTimesTheBackgroundIsHealthy) {
  sim.inject({.at = uplink, .loss = 3e-6});
  sim.run_for(20min);
  EXPECT_THAT(sim.verdicts(), IsEmpty());
}

class FieldWithoutBursts : public Field {
 protected:
  static Options options() {
    Options options = small_fabric();
    options.probes.burst_rate_per_nic = 0;
    return options;
  }
  FieldWithoutBursts() : Field(options()) {}
};

TEST_F(FieldWithoutBursts, RoutineProbesMissFaintLossAndStillFindHeavy) {
  sim.inject({.at = uplink, .loss = 0.0003});
  sim.run_for(90s);
  EXPECT_THAT(sim.verdicts(), IsEmpty());
  expect_named({.at = uplink, .loss = 0.05}, "packet_loss", 30s);
}

TEST_F(Field, LossOfLargePacketsIsLossUnlessItIsAllOfThem) {
  expect_named({.at = uplink, .loss = 0.2, .larger_than = 1024}, "packet_loss", 20s);
  EXPECT_THAT(summary, HasSubstr("loss of packets above 1,024 bytes"));
}

TEST_F(Field, ALinkThatDropsAllOfTheLargestHasTooSmallAnMtu) {
  expect_named({.kind = FaultKind::kSmallMtu, .at = uplink}, "misconfiguration", 20s);
}

TEST_F(Field, LossOfAFewFlowsIsPlacedOnTheirLink) {
  expect_named({.at = uplink, .tuple_share = 0.25}, "packet_loss", 60s);
  EXPECT_THAT(summary, HasSubstr(" flows in "));
}

class FieldWithTwoClasses : public Field {
 protected:
  static Options options() {
    Options options = small_fabric();
    options.probes.traffic_classes = {192};
    return options;
  }
  FieldWithTwoClasses() : Field(options()) {}
};

TEST_F(FieldWithTwoClasses, LossOfOneClassSaysWhich) {
  expect_named({.at = uplink, .loss = 0.1, .traffic_class = 192}, "packet_loss", 60s);
  EXPECT_THAT(summary, HasSubstr("of traffic class 192"));
}

TEST_F(Field, ThreeLinksOfOneSwitchAreNotTheSwitch) {
  const std::array links = {sim.link("leaf-0:swp5"), uplink, sim.link("leaf-0:swp1")};
  for (const Place& link : links) sim.inject({.at = link, .loss = 0.03});
  sim.run_for(30s);
  EXPECT_THAT(sim.verdicts(), UnorderedElementsAre(verdict("packet_loss", links[0]),
                                                   verdict("packet_loss", links[1]),
                                                   verdict("packet_loss", links[2])));
}

TEST_F(Field, TwoSecondsOfLossNowAndThenAreNoFault) {
  for (const double loss : {0.01, 0.3, 1.0}) {
    sim.inject({.at = uplink, .loss = loss, .lasting = 2s});
    sim.run_for(40s);
  }
  EXPECT_FALSE(sim.engine().evidence().flows().losses().empty());
  EXPECT_THAT(sim.verdicts(), IsEmpty());
}

TEST_F(Field, SixSecondsOfLossAreAFaultUnlessAQueueWasFull) {
  const Fault loss{.at = uplink, .loss = 0.05, .lasting = 6s};
  sim.inject({.kind = FaultKind::kLatency, .at = uplink, .delay = 50us, .lasting = 8s});
  sim.inject(loss);
  sim.run_for(150s);
  EXPECT_THAT(sim.verdicts(), IsEmpty());
  sim.inject(loss);
  sim.run_for(15s);
  EXPECT_THAT(sim.verdicts(), ElementsAre(verdict("packet_loss", uplink)));
  EXPECT_THAT(incident().DebugString(), Not(HasSubstr("full queue")));
}

TEST_F(Field, AQueueThatKeepsOverflowingIsNamedAsOne) {
  sim.inject({.kind = FaultKind::kLatency, .at = uplink, .delay = 50us});
  expect_named({.at = uplink, .loss = 0.05}, "packet_loss", 20s);
  EXPECT_THAT(incident().DebugString(), HasSubstr("full queue"));
}

TEST_F(Field, ABlackHoleIsStillOneWhenItHasBeenRepaired) {
  for (int run = 0; run < 4; ++run) {
    sim.inject({.at = uplink, .after = run * 1300ms, .lasting = 8s + run * 2700ms});
    sim.run_for(2min);
  }
  ASSERT_EQ(sim.verdicts(), std::vector(4, verdict("black_hole", uplink)));
  for (const api::Incident& it : sim.all()) EXPECT_EQ(it.timeline_size(), 2) << it.DebugString();
}

TEST_F(Field, AClumpNextToAFaintFaultDoesNotMakeItTheSwitch) {
  sim.inject({.at = uplink, .loss = 0.002});
  ASSERT_LT(sim.run_until_incident(60s), 60s);
  for (const char* port : {"leaf-1:swp6", "leaf-2:swp6", "leaf-3:swp6"}) {
    sim.inject({.at = sim.link(port), .loss = 0.3, .lasting = 1500ms});
    sim.run_for(12s);
  }
  sim.heal();
  sim.run_until_resolved(5min);
  EXPECT_THAT(sim.verdicts(), ElementsAre(verdict("packet_loss", uplink)));
  EXPECT_EQ(incident().timeline_size(), 2);
}

TEST_F(Field, TheLossesOfARepairedFaultProveNothingAgainstItsNeighbour) {
  sim.inject({.at = sim.device("spine-1"), .loss = 0.01, .lasting = 30s});
  ASSERT_LT(sim.run_until_incident(20s), 20s);
  ASSERT_LT(sim.run_until_resolved(3min), 3min);
  EXPECT_EQ(sim.engine().progress().ended_size(), 1);
  sim.inject({.at = uplink, .loss = 0.05, .lasting = 2s});
  sim.run_for(90s);
  EXPECT_THAT(sim.verdicts(), ElementsAre("packet_loss spine-1"));
  EXPECT_EQ(sim.engine().progress().ended_size(), 0);
}

TEST_F(Field, ACableThatRoutingGoesRoundIsDown) {
  expect_named({.kind = FaultKind::kDown, .at = cable}, "link_down", 60s);
}

TEST_F(Field, ARehashMovesEveryPathAndNothingIsDown) {
  sim.rehash();
  sim.run_for(4min);
  EXPECT_THAT(sim.verdicts(), IsEmpty());
}

TEST_F(Field, ADeadSpineIsOneIncident) {
  expect_named({.kind = FaultKind::kDown, .at = sim.device("spine-1")}, "link_down", 60s);
}

TEST_F(Field, ADeadLeafIsOneIncident) {
  expect_named({.kind = FaultKind::kDown, .at = sim.device("leaf-2")}, "link_down", 15s);
}

TEST_F(Field, ACrashedHostIsOneSilentAgent) {
  expect_named({.kind = FaultKind::kDown, .at = sim.device("gpu-03")}, "agent_silent", 45s);
}

TEST_F(Field, AHostCableThatGoesDownOnceIsNoFlap) {
  expect_named({.kind = FaultKind::kDown, .at = sim.cable("gpu-02:eth1")}, "link_down", 10s);
}

TEST_F(Field, AHostCableFlaps) {
  expect_named({.kind = FaultKind::kFlap, .at = sim.cable("gpu-02:eth1")}, "link_flap", 4min);
}

TEST_F(Field, AFabricCableFlaps) {
  expect_named({.kind = FaultKind::kFlap, .at = cable}, "link_flap", 5min);
}

TEST_F(Field, LatencyIsPlacedOnOneDirectionOfALink) {
  expect_named({.kind = FaultKind::kLatency, .at = uplink, .delay = 40us}, "latency", 90s);
  EXPECT_NEAR(incident().added_latency_us(), 40, 4);
}

TEST_F(Field, AQueueThatDrainsAgainIsNoLatencyFault) {
  sim.inject({.kind = FaultKind::kLatency, .at = uplink, .delay = 400us, .lasting = 45s});
  sim.run_for(2min);
  EXPECT_THAT(sim.verdicts(), IsEmpty());
}

TEST_F(Field, AHostThatKeepsStallingIsBlamedAndTheNetworkIsNot) {
  expect_named({.kind = FaultKind::kStalls, .at = sim.device("gpu-05")}, "host_stall", 2min);
}

TEST_F(Field, OneShortStallIsNothing) {
  sim.stall_agent("gpu-05", 2s);
  sim.run_for(40s);
  const auto& stalls = sim.engine().evidence().agents().at("gpu-05").stalls;
  EXPECT_EQ(stalls.size(), 1U);
  for (const api::Incident& it : sim.all()) EXPECT_NE(it.suspects(0).name(), "gpu-05");
}

TEST_F(Field, ANicWithAnOddMtu) {
  expect_named({.kind = FaultKind::kSmallMtu, .at = sim.nic("gpu-04:eth0")}, "misconfiguration",
               30s);
}

TEST_F(Field, AWholeLeafWithAnMtuOfItsOwnIsMeant) {
  for (const PortId port : sim.topology().device(DeviceId{sim.device("leaf-0").id}).ports) {
    if (sim.topology().is_nic(far_end(port)))
      sim.inject({.kind = FaultKind::kSmallMtu, .at = Place::nic(far_end(port))});
  }
  sim.run_for(40s);
  EXPECT_THAT(sim.verdicts(), IsEmpty());
}

TEST_F(Field, AnOddMtuHidesNoLossOnItsCable) {
  sim.inject({.kind = FaultKind::kSmallMtu, .at = sim.nic("gpu-04:eth0")});
  sim.run_for(25s);
  sim.inject({.at = sim.link("gpu-04:eth0"), .loss = 0.05});
  sim.run_for(25s);
  EXPECT_THAT(sim.verdicts(), ElementsAre("misconfiguration gpu-04:eth0",
                                          verdict("packet_loss", sim.link("gpu-04:eth0"))));
}

TEST_F(Field, LossOnACableOfASlowSwitchIsOneMoreIncident) {
  for (const LinkId link : sim.device("spine-1").links(sim.topology())) {
    sim.inject({.kind = FaultKind::kLatency, .at = Place::link(link), .delay = 80us});
  }
  sim.run_for(90s);
  ASSERT_THAT(sim.verdicts(), ElementsAre("latency spine-1"));
  sim.inject({.at = uplink, .loss = 0.05});
  sim.run_for(40s);
  EXPECT_THAT(sim.verdicts(), ElementsAre("latency spine-1", verdict("packet_loss", uplink)));
}

TEST_F(Field, ANicWithNoGid) {
  expect_named({.kind = FaultKind::kBadGid, .at = sim.nic("gpu-04:eth0")}, "misconfiguration", 30s);
}

TEST_F(Field, ANicWithNoRoute) {
  expect_named({.kind = FaultKind::kNoRoute, .at = sim.nic("gpu-04:eth0")}, "misconfiguration",
               30s);
}

TEST_F(Field, ANicThatGetsItsAddressAndRoutesWithinSecondsIsOnlyStarting) {
  sim.inject({.kind = FaultKind::kBadGid, .at = sim.nic("gpu-04:eth0"), .lasting = 5s});
  sim.inject({.kind = FaultKind::kNoRoute, .at = sim.nic("gpu-06:eth0"), .lasting = 5s});
  sim.run_for(40s);
  EXPECT_THAT(sim.verdicts(), IsEmpty());
}

class SprayedField : public Field {
 protected:
  static Options options() {
    Options options = small_fabric();
    options.forwarding.spraying = true;
    return options;
  }
  SprayedField() : Field(options()) {}
};

TEST_F(SprayedField, ALeafsUplinksAreListedTogether) {
  sim.inject({.at = uplink, .loss = 0.02});
  EXPECT_LT(sim.run_until_incident(60s), 60s);
  std::vector<std::string> names;
  const api::Incident found = incident();
  for (const api::Suspect& it : found.suspects()) {
    names.push_back(it.name());
    EXPECT_NEAR(it.confidence(), 0.25, 0.01);
  }
  EXPECT_THAT(names, ::testing::AllOf(::testing::SizeIs(4), ::testing::Contains(sim.name(uplink))));
  EXPECT_NEAR(found.loss_ratio(), 0.02, 0.01);
}

}  // namespace
}  // namespace fabricscope::sim
