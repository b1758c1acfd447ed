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
  void damage(const std::string& from, double ratio) {
    far_port(from).per_second[Metric::RX_CRC_ERRORS] =
        far_port(from).per_second[Metric::FEC_UNCORRECTABLE_BLOCKS] = share_of(from, ratio);
  }
  void retransmit(const std::string& from, const std::string& to, double per_second) {
    port(from).per_second[Metric::RX_SEQUENCE_NAKS] =
        port(to).per_second[Metric::RX_OUT_OF_SEQUENCE] = per_second;
  }

  const std::string uplink = "leaf-0:swp9";
};

TEST_F(Causes, ABusyHealthyFabricIsQuietAndAllItsPortsAreRead) {
  for (const char* from : {"leaf-0:swp9", "leaf-1:swp2", "spine-0:swp1"}) {
    sim.counters().set_load(link(from), 0.95);
    sim.counters().set_paused(link(from), 0.03);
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
  EXPECT_THAT(told(), HasSubstr("ran at 99% of its speed"));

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
  EXPECT_THAT(told(), HasSubstr("too little has crossed it"));
  sim.counters().set_load(link(uplink), 0.4);
  expect_resolved(3min);
}

TEST_F(Causes, CorruptionThatGrowsUntilProbesSeeItStaysOneIncident) {
  damage(uplink, 1e-6);
  expect_only(on_link("corruption", uplink), 1min);
  damage(uplink, 0.05);
  const FaultId loss = sim.inject({.at = sim.link(uplink), .loss = 0.05});
  expect_only(on_link("corruption", uplink), 1min);
  EXPECT_EQ(incident().severity(), "page");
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
  receiver.per_second.erase(Metric::RX_CRC_ERRORS);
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
  EXPECT_EQ(incident().severity(), "ticket");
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
  EXPECT_EQ(incident().severity(), "info");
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

}  // namespace
}  // namespace fabricscope::sim
