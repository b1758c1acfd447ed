// Loss and damage on one cable: probes and counters make one incident, whose advice fits the cause.
#include "tests/scenarios/counted_fabric.h"

namespace fabricscope::sim {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

class Causes : public CountedFabric {
 protected:
  explicit Causes(const CounterOptions& counters = {})
      : CountedFabric(build(kTwoTiers), counters) {}

  void retransmit(const std::string& from, const std::string& to, double per_second) {
    port(from).per_second[Metric::RX_SEQUENCE_NAKS] =
        port(to).per_second[Metric::RX_OUT_OF_SEQUENCE] = per_second;
  }
};

TEST_F(Causes, ABusyHealthyFabricIsQuietAndAllItsPortsAreRead) {
  for (const char* from : {"leaf-0:swp9", "gpu-03:eth1", "spine-2:swp3"}) {
    sim.counters().set_load(link(from), 0.8);
    sim.counters().set_paused(link(from), 0.15);
    port(from).per_second[{Metric::TX_ECN_MARKS, Counters::kPriority}] = share_of(from, 0.08);
  }
  expect_quiet(6min);
  EXPECT_EQ(status().ports_counted(), sim.topology().link_count());
  EXPECT_THAT(status().warnings(), IsEmpty());
}

TEST_F(Causes, LossWithErrorsIsCorruptionWithItsLaneAndLight) {
  sim.inject({.at = sim.link(uplink), .loss = 0.02});
  damage(uplink, 0.02);
  far_port(uplink).per_second[{Metric::FEC_CORRECTED_BITS, 2}] = 4e7;
  far_port(uplink).levels[{Metric::RX_POWER_DBM, 2}] = -7.5;
  expect_only(on_link("corruption", uplink), 3min);
  EXPECT_THAT(incident().advice(),
              AllOf(StartsWith("Clean or replace this cable."), HasSubstr("Too little light")));
  EXPECT_THAT(told(),
              AllOf(HasSubstr("Lane 2 of " + far_name(uplink)), HasSubstr("-7.5 dBm on lane 2"),
                    HasSubstr("CRC errors"), HasSubstr("probes lost")));

  sim.heal();
  damage(uplink, 0);
  far_port(uplink).per_second[{Metric::FEC_CORRECTED_BITS, 2}] = 100;
  far_port(uplink).levels[{Metric::RX_POWER_DBM, 2}] = 1;
  far_port(uplink).facts.set_transceiver("NEW");
  expect_resolved(3min);
}

TEST_F(Causes, LossWithDiscardsIsCongestion) {
  sim.inject({.at = sim.link(uplink), .loss = 0.02});
  sim.counters().set_load(link(uplink), 0.99);
  port(uplink).per_second[Metric::TX_DISCARDS] = share_of(uplink, 0.02);
  expect_only(on_link("congestion", uplink), 90s);
  EXPECT_THAT(incident().advice(), StartsWith("Leave the hardware alone"));
  EXPECT_THAT(told(), ::testing::ContainsRegex("ran at 9[0-9]% of its speed"));

  sim.heal();
  port(uplink).per_second[Metric::TX_DISCARDS] = 0;
  expect_resolved(4min);
}

TEST_F(Causes, LossThatANicDiscardsIsTheReceivers) {
  sim.inject({.at = sim.link("leaf-0:swp1"), .loss = 0.02});
  far_port("leaf-0:swp1").per_second[Metric::RX_DISCARDS] = share_of("leaf-0:swp1", 0.02);
  expect_only(on_link("congestion", "leaf-0:swp1"), 90s);
  EXPECT_THAT(incident().advice(),
              AllOf(StartsWith("Look at this receiver"), HasSubstr(far_name("leaf-0:swp1"))));
}

TEST_F(Causes, LossWithCleanCountersIsSilentWhateverStrayErrorsThereAre) {
  sim.inject({.at = sim.link(uplink), .loss = 0.02});
  far_port(uplink).per_second[Metric::RX_CRC_ERRORS] = 0.02;
  expect_only(on_link("packet_loss", uplink), 3min);
  EXPECT_THAT(incident().advice(), StartsWith("Leave the cable alone"));
  EXPECT_THAT(told(), HasSubstr("too few to explain it"));
}

TEST_F(Causes, CountersThatAreNotReadDoNotClearTheCable) {
  for (const char* poller : Counters::kPollers) sim.counters().kill_poller(poller);
  sim.inject({.at = sim.link(uplink), .loss = 0.02});
  for (int second = 0; second < 120; ++second) {
    sim.run_for(1s);
    for (const api::Incident& it : sim.open())
      EXPECT_THAT(it.advice(), Not(HasSubstr("Leave the cable")));
  }
  expect_only(on_link("packet_loss", uplink), 0s);
}

TEST_F(Causes, ASaturatedCounterDoesNotClearTheCableEither) {
  far_port(uplink).ceilings[Metric::RX_CRC_ERRORS] = 65535;
  far_port(uplink).totals[Metric::RX_CRC_ERRORS] = 65535;
  sim.run_for(2min);
  sim.inject({.at = sim.link(uplink), .loss = 0.02});
  expect_only(on_link("packet_loss", uplink), 2min);
  EXPECT_THAT(incident().advice(), Not(HasSubstr("Leave the cable")));
  EXPECT_THAT(status().warnings(),
              Contains(HasSubstr(far_name(uplink) + ", rx_crc_errors is stuck")));
}

TEST_F(Causes, CorruptionTooFaintForProbesIsFoundAndNeedsTrafficToResolve) {
  damage(uplink, 1e-7);
  port(uplink).levels[{Metric::TX_POWER_DBM, 1}] = -3;
  far_port(uplink).levels[{Metric::RX_POWER_DBM, 1}] = -1.5;
  expect_only(on_link("corruption", uplink), 45s);
  EXPECT_NEAR(incident().loss_ratio(), 1e-7, 3e-8);
  EXPECT_THAT(incident().advice(), HasSubstr("begin by replacing the transceiver in " + uplink));

  damage(uplink, 0);
  sim.counters().set_load(link(uplink), 0);
  expect_only(on_link("corruption", uplink), 9min);
  EXPECT_THAT(told(), HasSubstr("too little traffic"));
  sim.counters().set_load(link(uplink), 0.4);
  expect_resolved(3min);
}

TEST_F(Causes, CorruptionThatGrowsUntilProbesSeeItStaysOneIncident) {
  damage(uplink, 1e-6);
  expect_only(on_link("corruption", uplink), 1min);
  damage(uplink, 0.05);
  const FaultId loss = sim.inject({.at = sim.link(uplink), .loss = 0.05});
  expect_only(on_link("corruption", uplink), 1min);
  EXPECT_EQ(incident().base_severity(), "page");
  sim.heal(loss);
  damage(uplink, 1e-6);
  expect_only(on_link("corruption", uplink), 4min);
}

TEST_F(Causes, FramesThatACutThroughSwitchPassesOnAccuseOnlyTheFirstCable) {
  damage("gpu-01:eth0", 1e-5);
  for (const char* from : {"leaf-0:swp9", "leaf-0:swp10", "leaf-0:swp11"}) {
    far_port(from).per_second[Metric::RX_CRC_ERRORS] = share_of("gpu-01:eth0", 1e-5) / 3;
  }
  expect_only(on_link("corruption", "gpu-01:eth0"), 3min);
}

TEST_F(Causes, OneBurstOfErrorsAndThoseOfALinkGoingDownAreNotCorruption) {
  far_port("leaf-1:swp9").totals[Metric::RX_CRC_ERRORS] += 5000;
  damage(uplink, 1e-3);
  sim.run_for(2s);
  sim.inject({.kind = FaultKind::kDown, .at = sim.cable(uplink), .lasting = 3s});
  sim.run_for(14s);
  damage(uplink, 0);
  sim.run_for(3min);
  EXPECT_THAT(sim.verdicts(), Not(Contains(StartsWith("corruption"))));
}

TEST_F(Causes, ErrorsOfNoStatedKindThatComeOnlyUnderLoadAreNotCorruption) {
  PortModel& receiver = far_port(uplink);
  for (const Metric::Id metric : {Metric::RX_CRC_ERRORS, Metric::FEC_UNCORRECTABLE_BLOCKS})
    receiver.per_second.erase(metric);
  for (int round = 0; round < 6; ++round) {
    sim.counters().set_load(link(uplink), 0.99);
    receiver.per_second[Metric::RX_ERRORS] = 8;
    sim.run_for(10s);
    sim.counters().set_load(link(uplink), 0.4);
    receiver.per_second[Metric::RX_ERRORS] = 0;
    sim.run_for(40s);
  }
  EXPECT_THAT(sim.verdicts(), IsEmpty());
  receiver.per_second[Metric::RX_ERRORS] = 8;
  expect_only(on_link("corruption", uplink), 1min);
}

TEST_F(Causes, DiscardsTooFewForProbesAreCongestionOnlyWithSignsOfAQueue) {
  port(uplink).per_second[Metric::TX_DISCARDS] = 20;
  expect_quiet(2min);
  sim.counters().set_load(link(uplink), 0.95);
  expect_only(on_link("congestion", uplink), 1min);
  EXPECT_EQ(incident().base_severity(), "ticket");
}

TEST_F(Causes, OneOverflowIsNotCongestion) {
  sim.counters().set_load(link(uplink), 0.95);
  port(uplink).totals[Metric::TX_DISCARDS] += 100'000;
  expect_quiet();
}

TEST_F(Causes, HeavyMarkingIsInformationOnceItHasLasted) {
  port(uplink).per_second[{Metric::TX_ECN_MARKS, Counters::kPriority}] = share_of(uplink, 0.5);
  expect_quiet(2min);
  expect_only(on_link("congestion", uplink), 3min);
  EXPECT_EQ(incident().base_severity(), "info");
}

TEST_F(Causes, RetransmissionsNarrowFaintLossToTheLinksBetween) {
  retransmit("gpu-01:eth0", "gpu-03:eth0", 2);
  retransmit("gpu-02:eth1", "gpu-06:eth2", 3);
  sim.run_for(2min);
  ASSERT_EQ(sim.all().size(), 1);
  EXPECT_EQ(incident().kind(), "packet_loss");
  EXPECT_EQ(incident().suspects_size(), 8);
  const api::Incident faint = incident();
  for (const api::Suspect& it : faint.suspects()) EXPECT_THAT(it.name(), StartsWith("leaf-0:"));
  EXPECT_THAT(incident().advice(), HasSubstr("replace nothing yet"));

  // It worsens until probes can place it.
  sim.inject({.at = sim.link("leaf-0:swp12"), .loss = 0.02});
  expect_only(on_link("packet_loss", "leaf-0:swp12"), 2min);
}

TEST_F(Causes, GapsAtOneReceiverFromEverywhereAreItsOwnLinks) {
  for (const char* from : {"gpu-03:eth0", "gpu-05:eth0", "gpu-02:eth0"})
    port(from).per_second[Metric::ACK_TIMEOUTS] = 1;
  far_port("leaf-0:swp1").per_second[Metric::RX_OUT_OF_SEQUENCE] = 3;
  expect_only(on_link("packet_loss", "leaf-0:swp1"), 2min);
  for (const char* from : {"gpu-03:eth0", "gpu-05:eth0", "gpu-02:eth0"})
    port(from).per_second[Metric::ACK_TIMEOUTS] = 0;
  expect_resolved(4min);
}

TEST_F(Causes, RetransmissionsToADeadPeerOrUnderCongestionAreNotLoss) {
  port("gpu-01:eth0").per_second[Metric::ACK_TIMEOUTS] = 5;
  port("gpu-01:eth0").per_second[Metric::RETRIES_EXCEEDED] = 0.5;
  retransmit("gpu-05:eth0", "gpu-07:eth0", 50);
  port("gpu-05:eth0").per_second[Metric::RX_CNPS] = share_of("gpu-05:eth0", 0.01);
  expect_quiet();
}

TEST_F(Causes, RetransmissionsAcrossACorruptingCableArePartOfIt) {
  damage(uplink, 1e-6);
  retransmit("gpu-01:eth0", "gpu-03:eth0", share_of(uplink, 1e-6));
  expect_only(on_link("corruption", uplink), 4min);
}

TEST_F(Causes, LinksThatShareATransceiverAndFailTogetherAreOneIncident) {
  port("leaf-0:swp10").facts = port(uplink).facts;
  sim.run_for(20s);
  for (const char* from : {"leaf-0:swp9", "leaf-0:swp10"}) damage(from, 1e-6);
  sim.run_for(3min);
  ASSERT_EQ(sim.all().size(), 1);
  EXPECT_THAT(incident().advice(),
              HasSubstr("the transceiver " + port(uplink).facts.transceiver() + " in leaf-0"));
  EXPECT_THAT(told(), AllOf(HasSubstr(sim.name(sim.cable("leaf-0:swp9"))),
                            HasSubstr(sim.name(sim.cable("leaf-0:swp10")))));
  for (const char* from : {"leaf-0:swp9", "leaf-0:swp10"}) damage(from, 0);
  expect_resolved(7min);
}

TEST_F(Causes, SoAreThoseThatGoDownTogether) {
  port("leaf-0:swp2").facts = port("leaf-0:swp1").facts;
  sim.run_for(20s);
  for (const char* from : {"leaf-0:swp1", "leaf-0:swp2"})
    sim.inject({.kind = FaultKind::kDown, .at = sim.cable(from)});
  sim.run_for(2min);
  ASSERT_EQ(sim.all().size(), 1) << ::testing::PrintToString(sim.verdicts());
  EXPECT_THAT(incident().summary(), HasSubstr("its transceiver also fails on 1 other link"));
  sim.heal();
  expect_resolved(4min);
}

TEST_F(Causes, LinksWithTransceiversOfTheirOwnOrThatFailApartAreTwo) {
  port("leaf-0:swp11").facts = port(uplink).facts;
  for (const char* from : {"leaf-0:swp9", "leaf-0:swp10"}) damage(from, 1e-6);
  sim.run_for(4min);
  damage("leaf-0:swp11", 1e-6);
  sim.run_for(1min);
  EXPECT_THAT(sim.verdicts(), UnorderedElementsAre(on_link("corruption", "leaf-0:swp9"),
                                                   on_link("corruption", "leaf-0:swp10"),
                                                   on_link("corruption", "leaf-0:swp11")));
}

TEST_F(Causes, OfLinksThatShareATransceiverTheGravestFaultLeads) {
  port("leaf-0:swp2").facts = port("leaf-0:swp1").facts;
  sim.run_for(20s);
  damage("gpu-01:eth0", 1e-6);
  expect_only(on_link("corruption", "gpu-01:eth0"), 45s);
  sim.inject({.kind = FaultKind::kDown, .at = sim.cable("leaf-0:swp2")});
  expect_only(on_cable("link_down", "leaf-0:swp2"), 3min);
  EXPECT_EQ(incident().base_severity(), "page");
  EXPECT_THAT(told(), HasSubstr(sim.name(sim.cable("leaf-0:swp1"))));
}

TEST_F(Causes, TwoBadCablesOnOneSwitchAreBothNamedWhereProbesPlaceThem) {
  for (const char* from : {"gpu-01:eth0", "leaf-0:swp9"}) {
    far_port(from).per_second.erase(Metric::FEC_UNCORRECTABLE_BLOCKS);
    far_port(from).per_second[Metric::RX_CRC_ERRORS] = share_of(from, 0.02);
    sim.inject({.at = sim.link(from), .loss = 0.02});
  }
  sim.run_for(3min);
  EXPECT_THAT(sim.verdicts(), UnorderedElementsAre(on_link("corruption", "gpu-01:eth0"),
                                                   on_link("corruption", uplink)));
}

TEST_F(Causes, ABusyCableThatIsDamagedNowAndThenStaysDamaged) {
  port(uplink).per_second[{Metric::TX_ECN_MARKS, Counters::kPriority}] = share_of(uplink, 0.3);
  for (int burst = 0; burst < 7; ++burst) {
    far_port(uplink).totals[Metric::FEC_UNCORRECTABLE_BLOCKS] += 500;
    sim.run_for(90s);
  }
  expect_only(on_link("corruption", uplink), 0s);
  EXPECT_LE(incident().timeline_size(), 2) << told();
}

TEST_F(Causes, ASlowLinkThatFillsUpIsStillTheSlowLink) {
  set_speed(uplink, 100);
  sim.counters().set_load(link(uplink), 0.245);
  port(uplink).per_second[{Metric::TX_ECN_MARKS, Counters::kPriority}] = share_of(uplink, 0.5);
  port(uplink).per_second[Metric::TX_DISCARDS] = 50;
  expect_only(on_cable("degraded_port", uplink), 5min);
  port(uplink).per_second[Metric::TX_DISCARDS] = share_of(uplink, 0.03);
  sim.inject({.at = sim.link(uplink), .loss = 0.03});
  expect_only(on_link("congestion", uplink), 1min);
  EXPECT_THAT(incident().advice(), AllOf(StartsWith("The likely cause"), HasSubstr("100 Gb/s")));
}

TEST_F(Causes, ASwitchsDiscardsOnTheWayInCountUnderLoadAndNotAsATrickle) {
  far_port(uplink).per_second[Metric::RX_DISCARDS] = 1;
  sim.counters().set_load(link(uplink), 0.95);
  far_port("leaf-1:swp9").per_second[Metric::RX_DISCARDS] = 200;
  expect_quiet();
  far_port(uplink).per_second[Metric::RX_DISCARDS] = 200;
  expect_only(on_link("congestion", uplink), 1min);
  EXPECT_THAT(incident().advice(), HasSubstr("PFC headroom"));
}

TEST_F(Causes, ACounterThatVanishesProvesNoRecovery) {
  sim.counters().set_load(link(uplink), 0.95);
  port(uplink).per_second[Metric::TX_DISCARDS] = 50;
  sim.run_for(1min);
  port(uplink).per_second.erase(Metric::TX_DISCARDS);
  expect_only(on_link("congestion", uplink), 6min);
}

TEST_F(Causes, NorDoRetransmissionsThatCanNoLongerBeJudged) {
  retransmit("gpu-01:eth0", "gpu-05:eth0", 3);
  sim.run_for(2min);
  port("gpu-01:eth0").per_second[Metric::RX_CNPS] = share_of("gpu-01:eth0", 0.01);
  sim.run_for(6min);
  EXPECT_EQ(sim.open().size(), 1);
}

class CausesReadEvery : public Causes, public ::testing::WithParamInterface<int> {
 protected:
  CausesReadEvery() : Causes({.read_every_s = GetParam()}) {}
};

TEST_P(CausesReadEvery, OneBurstIsNothingHoweverManyReadingsItSpans) {
  for (int at = 9; at <= 16; ++at) {
    const std::string from = fmt::format("leaf-0:swp{}", at);
    sim.counters().set_load(link(from), 0.9);
    damage(from, 1e-4);
    port(from).per_second[Metric::TX_DISCARDS] = 500;
    sim.run_for(3s);
    damage(from, 0);
    port(from).per_second[Metric::TX_DISCARDS] = 0;
    sim.run_for(8s);
  }
  expect_quiet(1min);
}

TEST_P(CausesReadEvery, OneTripOfThePfcWatchdogIsAStorm) {
  const MetricKey trips{Metric::PFC_WATCHDOG_TRIPS, Counters::kPriority};
  port("leaf-0:swp1").per_second[trips] = 0;
  sim.run_for(45s);
  ++port("leaf-0:swp1").totals[trips];
  expect_only("pfc_storm " + far_name("leaf-0:swp1"), 50s);
  EXPECT_THAT(incident().summary(), HasSubstr("has tripped the PFC watchdog"));
}

INSTANTIATE_TEST_SUITE_P(, CausesReadEvery, ::testing::Values(1, 10, 15));

class CausesRefreshedEachMinute : public Causes {
 protected:
  CausesRefreshedEachMinute() : Causes({.refresh_every_s = 60}) {}
};

TEST_F(CausesRefreshedEachMinute, NeverClearADamagedCable) {
  sim.inject({.at = sim.link(uplink), .loss = 0.02});
  damage(uplink, 0.02);
  const auto is_cleared = [&] {
    return !sim.all().empty() && incident().advice().starts_with("Leave");
  };
  EXPECT_EQ(sim.run_until(is_cleared, 5min), 5min);
  expect_only(on_link("corruption", uplink), 0s);
  EXPECT_LE(incident().timeline_size(), 2) << told();
}

TEST_F(CausesRefreshedEachMinute, StillShowAFullQueue) {
  sim.counters().set_load(link(uplink), 0.95);
  port(uplink).per_second[Metric::TX_DISCARDS] = 200;
  expect_only(on_link("congestion", uplink), 8min);
}

class CausesAtNicsAlone : public Causes {
 protected:
  CausesAtNicsAlone() : Causes({.polls_switches = false}) {}
};

TEST_F(CausesAtNicsAlone, FramesDamagedUpstreamAreOneIncidentAndNoReceiversCable) {
  const std::array nics = {"gpu-03:eth0", "gpu-04:eth0", "gpu-05:eth0", "gpu-07:eth0"};
  for (const char* nic : nics) port(nic).per_second[Metric::RX_CRC_ERRORS] = 2;
  expect_only("corruption leaf-1", 3min);
  EXPECT_THAT(incident().advice(), StartsWith("Leave these receivers' cables alone"));
  for (const char* nic : nics) port(nic).per_second[Metric::RX_CRC_ERRORS] = 0;
  expect_resolved(7min);
}

}  // namespace
}  // namespace fabricscope::sim
