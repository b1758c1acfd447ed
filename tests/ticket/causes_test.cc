// The steps that each fault gets. Incidents come from the detectors wherever their words matter.
#include "analyzer/detect/kinds.h"
#include "tests/sim/storm.h"
#include "tests/ticket/ticketed.h"

namespace fabricscope::ticket {
namespace {

using sim::FaultKind;

class TicketSteps : public ::testing::Test, public Ticketed {};

void expect_no_repair(const api::Ticket& ticket) {
  EXPECT_EQ(ticket.finding(), "not_hardware");
  EXPECT_THAT(ticket.steps(), Each(Not(::testing::ContainsRegex("Replace the|Reseat|clean"))));
  EXPECT_THAT(ticket.text(), Not(HasSubstr("This is a hardware fault")));
}

TEST_F(TicketSteps, DimLightIsCleanedBeforeAnythingIsReplaced) {
  damage(kUplinksEnd);
  port(kUplinksEnd).levels[{Metric::RX_POWER_DBM, 2}] = -7.5;
  const api::Ticket it = await("corruption", "dim_light");
  EXPECT_EQ(it.finding(), "hardware");
  EXPECT_TRUE(has_steps(it, {"route traffic off", "label, C-", "clean", "Replace the fibre",
                             "Replace the transceiver in leaf-0:swp9 (serial SN"}));
  EXPECT_THAT(it.verification(), Contains(HasSubstr("more light than")));
}

TEST_F(TicketSteps, AWeakSenderIsReplacedFirst) {
  damage(kUplinksEnd);
  port(kUplink).levels[{Metric::TX_POWER_DBM, 1}] = -3;
  port(kUplinksEnd).levels[{Metric::RX_POWER_DBM, 1}] = -1.5;
  EXPECT_TRUE(has_steps(await("corruption", "weak_sender"),
                        {"Replace the transceiver in leaf-0:swp9", "clean", "Replace the cable"}));
}

TEST_F(TicketSteps, InGoodLightTheReceiverGoesBeforeTheSender) {
  damage(kUplinksEnd);
  EXPECT_TRUE(has_steps(await("corruption", "damage_in_good_light"),
                        {"clean", "transceiver in spine-0:swp1", "transceiver in leaf-0:swp9"}));
}

TEST_F(TicketSteps, ACableWithOneSerialAtBothEndsHasNoTransceiverToReplace) {
  for (const char* end : {kUplink, kUplinksEnd}) {
    port(end).facts.set_transceiver("DAC1");
    std::erase_if(port(end).levels, [](const auto& it) { return it.first.index().has_value(); });
  }
  sim.run_for(20s);
  damage(kUplinksEnd);
  const api::Ticket it = await("corruption", "damage");
  EXPECT_TRUE(has_steps(it, {"Reseat", "Replace the cable as a whole"}));
  EXPECT_THAT(it.steps(), Each(Not(HasSubstr("Replace the transceiver"))));
}

TEST_F(TicketSteps, LinksThatFailTogetherSendOneToTheirTransceiver) {
  for (const char* end : {kUplink, "leaf-0:swp10"}) port(end).facts.set_transceiver("TWIN");
  sim.run_for(20s);
  for (const char* end : {kUplink, "leaf-0:swp10"}) damage(end);
  EXPECT_TRUE(has_steps(
      await("corruption", "shared_transceiver"),
      {"go down with it: leaf-0:swp", "Reseat the transceiver in leaf-0:swp", "(serial TWIN)"}));
}

TEST_F(TicketSteps, LossIsExplainedByCountersBeforeACableIsTouched) {
  sim.inject({.at = sim.link("leaf-0:swp5"), .loss = 0.05});
  const api::Ticket early = await("packet_loss", "loss_on_cable");
  EXPECT_EQ(early.finding(), "undecided");
  EXPECT_TRUE(has_steps(early, {"errors on gpu-02:eth0 and the output discards on leaf-0:swp5",
                                "Go on only if", "Replace the cable"}));
  EXPECT_THAT(early.verification(), Contains(HasSubstr("None may be lost")));

  const api::Ticket later = await("packet_loss", "inside_device");
  EXPECT_TRUE(has_steps(later, {"Leave the cable alone"}));
  EXPECT_THAT(later.steps(), Each(Not(HasSubstr("Replace the"))));
}

TEST_F(TicketSteps, ABlackHoleIsLookedForInTheSettingsFirst) {
  sim.inject({.at = sim.link("leaf-0:swp5")});
  EXPECT_TRUE(has_steps(await("black_hole", "total_loss"), {"a filter", "Replace the cable"}));
}

TEST_F(TicketSteps, ALinkThatIsDownMayBeSoOnPurpose) {
  sim.inject({.kind = FaultKind::kDown, .at = sim.cable("gpu-02:eth1")});
  const api::Ticket it = await("link_down", "no_link");
  EXPECT_TRUE(has_steps(it, {"on purpose", "drain gpu-02", "clean"}));
  EXPECT_EQ(it.parts(0).service(), "down");
}

TEST_F(TicketSteps, AFlappingLinkIsWatchedForLonger) {
  sim.inject({.kind = FaultKind::kFlap, .at = sim.cable(kUplink)});
  EXPECT_THAT(await("link_flap", "flapping").verification(), Contains(HasSubstr("for an hour")));
}

TEST_F(TicketSteps, ASlowLinkHasItsSettingsComparedFirst) {
  for (const LinkId way : {link(kUplink), link(kUplinksEnd)}) sim.counters().set_load(way, 0.1);
  for (const char* end : {kUplink, kUplinksEnd}) port(end).levels[Metric::SPEED_GBPS] = 100;
  const api::Ticket it = await("degraded_port", "slow_link");
  EXPECT_TRUE(has_steps(it, {"Compare the speed", "reseat"}));
  EXPECT_THAT(it.verification(), Contains(HasSubstr("at 400 Gb/s")));
}

TEST_F(TicketSteps, ANarrowPcieLinkLeavesTheCableAlone) {
  port("gpu-02:eth1").levels[Metric::PCIE_WIDTH_LANES] = 8;
  const api::Ticket it = await("degraded_port", "pcie");
  EXPECT_EQ(it.parts(0).type(), "nic");
  EXPECT_TRUE(has_steps(it, {"Leave the network cable alone", "drain gpu-02", "Reseat the NIC"}));

  port("leaf-0:swp6").levels[Metric::ENABLED] = 0;
  sim.run_for(20s);
  ASSERT_EQ(ticket().parts(0).service(), "out_of_service");
  EXPECT_TRUE(has_steps(ticket(), {"drain gpu-02", "Power the host off"}));
}

TEST_F(TicketSteps, ABondsOtherMembersAreLeftAlone) {
  port("gpu-02:eth1").facts.set_members_down("ens2f1");
  const api::Ticket it = await("degraded_port", "bond_member");
  EXPECT_THAT(it.evidence(), Contains(HasSubstr("ens2f1")));
}

TEST_F(TicketSteps, ALossySwitchNamesTheHostsThatARestartCutsOff) {
  sim.inject({.at = sim.device("leaf-1"), .loss = 0.05});
  const api::Ticket it = await("packet_loss", "switch");
  EXPECT_TRUE(has_steps(it, {"Leave the cables alone", "drain any host", "Restart"}));
  EXPECT_THAT(words_of(it), HasSubstr("cuts a NIC off 2 hosts: gpu-03 and gpu-04"));
}

TEST_F(TicketSteps, ASwitchThatIsDownHasItsPowerChecked) {
  sim.inject({.kind = FaultKind::kDown, .at = sim.device("spine-0")});
  EXPECT_TRUE(has_steps(await("link_down", "device_down"), {"spine-0", "power feeds"}));
}

TEST_F(TicketSteps, AHostThatLosesOnAllItsNicsIsListedWithThem) {
  for (int nic = 0; nic < 4; ++nic)
    sim.inject({.at = sim.cable(fmt::format("gpu-03:eth{}", nic)), .loss = 0.05});
  const api::Ticket it = await("packet_loss", "host");
  EXPECT_TRUE(has_steps(it, {"gpu-03 before any cable"}));
  EXPECT_EQ(it.parts(0).ends_size(), 5);
  EXPECT_THAT(words_of(it), HasSubstr("NIC gpu-03:eth3, address"));
}

TEST_F(TicketSteps, APauseStormIsStoppedBeforeItIsRepaired) {
  sim::Storm storm(sim);
  storm.start_at(sim.port_named("gpu-02:eth1"));
  EXPECT_TRUE(has_steps(await("pfc_storm", "slow_receiver"),
                        {"have leaf-0:swp6 disabled", "Leave the cables", "Reset the NIC"}));
}

TEST_F(TicketSteps, ANicThatDiscardsIsTheReceiverOfItsLink) {
  sim.inject({.at = sim.link("leaf-0:swp1"), .loss = 0.02});
  port("gpu-01:eth0").per_second[Metric::RX_DISCARDS] =
      0.02 * sim.counters().packets_per_second(link("leaf-0:swp1"));
  EXPECT_TRUE(has_steps(await("congestion", "slow_receiver"), {"gpu-01:eth0 does not take in"}));
}

TEST_F(TicketSteps, AFullQueueIsNoHardwareFault) {
  sim.counters().set_load(link(kUplink), 0.95);
  port(kUplink).per_second[Metric::TX_DISCARDS] = 20;
  const api::Ticket it = await("congestion", "full_queue");
  expect_no_repair(it);
  EXPECT_THAT(it.request(), HasSubstr("not a hardware fault"));
}

TEST_F(TicketSteps, LatencyIsReadAtTheQueue) {
  sim.inject({.kind = FaultKind::kLatency, .at = sim.link(kUplink), .delay = 200us});
  EXPECT_TRUE(has_steps(await("latency", "latency"), {"queue depth", "before replacing"}));
}

TEST_F(TicketSteps, AWrongMtuIsASetting) {
  sim.inject({.kind = FaultKind::kSmallMtu, .at = sim.nic("gpu-02:eth1")});
  const api::Ticket it = await("misconfiguration", "settings");
  expect_no_repair(it);
  EXPECT_TRUE(has_steps(it, {"the MTU of its peers"}));
}

TEST_F(TicketSteps, ASilentHostIsNotTheNetwork) {
  sim.kill_agent("gpu-04");
  expect_no_repair(await("agent_silent", "silent_agent"));
}

TEST_F(TicketSteps, NorIsOneThatStalls) {
  sim.stall_agent("gpu-04", 8s);
  expect_no_repair(await("host_stall", "host_stall"));
}

TEST_F(TicketSteps, SuspectsThatCannotBeToldApartAreNotReplaced) {
  port("gpu-01:eth0").per_second[Metric::RX_SEQUENCE_NAKS] =
      port("gpu-03:eth0").per_second[Metric::RX_OUT_OF_SEQUENCE] = 2;
  const api::Ticket it = await("packet_loss", "loss_on_cable");
  EXPECT_TRUE(it.ambiguous());
  EXPECT_GT(it.parts_size(), 2);
  EXPECT_THAT(it.steps(0), StartsWith("Replace nothing yet"));
  EXPECT_THAT(words_of(it), AllOf(HasSubstr("cannot tell"), HasSubstr("ONE OF THESE")));
}

TEST(TicketOfHashing, NamesEverySwitchAndIsNotAmbiguous) {
  const auto evidence = evidence_of(racked_fabric(), testing::kStart);
  api::Incident incident;
  incident.set_kind("hash_polarization");
  incident.set_advice("Compare the ECMP hash settings of these switches.");
  for (const char* name : {"leaf-0", "spine-0"}) {
    api::Suspect& suspect = *incident.add_suspects();
    suspect.set_type("switch");
    suspect.set_name(name);
    suspect.set_confidence(0.5);
  }
  const api::Ticket it = write_ticket(incident, {}, {testing::kStart, *evidence});
  expect_no_repair(it);
  EXPECT_FALSE(it.ambiguous());
  EXPECT_EQ(it.parts_size(), 2);
}

TEST(TicketOfAJob, SaysWhatIsKnownOfTheNetworkAndAsksForNoPart) {
  const auto evidence = evidence_of(racked_fabric(), testing::kStart);
  for (const auto& [type, name, network, said] :
       {std::tuple("host", "gpu-02", "cleared", "has been cleared"),
        std::tuple("host", "elsewhere", "implicated", "is implicated"),
        std::tuple("job", "4711", "unknown", "neither blamed nor cleared")}) {
    api::Incident incident;
    incident.set_kind("straggler");
    incident.set_network(network);
    incident.add_suspects()->set_type(type);
    incident.mutable_suspects(0)->set_name(name);
    const api::Ticket it = write_ticket(incident, {}, {testing::kStart, *evidence});
    expect_no_repair(it);
    EXPECT_THAT(it.request(), HasSubstr(said));
    EXPECT_EQ(it.parts(0).type(), type);
  }
}

TEST(TicketOfAnyKind, HasStepsWhateverItsSuspectEvenOneThatIsGone) {
  const auto evidence = evidence_of(racked_fabric(), testing::kStart);
  for (const char* kind : analyzer::kIncidentKinds) {
    for (const auto& [type, name] :
         {std::pair("link", "leaf-0:swp9->spine-0:swp1"), std::pair("link", "a:1<->b:1:2"),
          std::pair("nic", "gpu-01:eth0"), std::pair("nic", "a:1"), std::pair("switch", "leaf-0"),
          std::pair("switch", "a"), std::pair("host", "gpu-01"), std::pair("job", "4711")}) {
      api::Incident incident;
      incident.set_kind(kind);
      incident.set_advice("Look at it. `fabricscope top` shows more.");
      incident.add_suspects()->set_type(type);
      incident.mutable_suspects(0)->set_name(name);
      const api::Ticket it = write_ticket(incident, {}, {testing::kStart, *evidence});
      EXPECT_THAT(it.steps(), AllOf(Not(IsEmpty()), Each(AllOf(Not(""), Not(HasSubstr("`"))))))
          << kind << " " << name;
      EXPECT_THAT(it.text(), HasSubstr(name));
    }
  }
}

TEST(TicketOfMiscabling, SaysWhichPlugsToExchange) {
  wire::Topology seen = racked_fabric();
  for (const int cable : {0, 4}) {
    *seen.add_displaced() = seen.cables(cable);
    seen.mutable_cables(cable)->set_witness(wire::Topology::Cable::LLDP);
  }
  seen.mutable_cables(0)->mutable_b()->Swap(seen.mutable_cables(4)->mutable_b());
  wire::LogBatch batch;
  for (int second = 0; second < 10; ++second) {
    wire::Record& record = *batch.add_records();
    record.set_cursor(second + 1);
    record.set_at_us(to_micros(testing::kStart + second * 1s));
    record.mutable_tick();
  }
  *batch.mutable_records(0)->mutable_topology() = must(Topology::from_message(seen)).to_message();
  batch.set_head(batch.records_size());
  analyzer::Engine engine;
  engine.apply(batch);
  const api::Ticket it =
      write_ticket(engine.tracker().open().at(0), {}, {testing::kStart, engine.evidence()});
  EXPECT_FALSE(it.ambiguous());
  EXPECT_EQ(it.parts_size(), 2);
  EXPECT_TRUE(has_steps(it, {"out of service", "Exchange the plugs in", "rack R-", "Clean"}));
  EXPECT_THAT(it.steps(), Each(Not(HasSubstr("topology"))));
}

// Two groups of four hosts, whose switches do not show.
class TicketForAProvider : public ::testing::Test, public Ticketed {
 protected:
  TicketForAProvider()
      : Ticketed(rented(),
                 {.noise = sim::Noise::none(), .forwarding = {.replies = {.silent = 1}}}) {}

  static wire::Topology rented() {
    Topology topology;
    int addresses = 0;
    const auto at = [&](DeviceId device, const std::string& name) {
      return Port{device, name, IpAddress::parse(fmt::format("198.18.0.{}", ++addresses))};
    };
    const std::array groups = {topology.add_device("group-a", false, {}, Standing::kGroup),
                               topology.add_device("group-b", false, {}, Standing::kGroup)};
    for (int host = 0; host < 8; ++host) {
      const std::string name = fmt::format("gpu-{:02}", host + 1);
      const Port nic = at(topology.add_device(name, true), "eth0");
      topology.add_cable(nic, at(groups.at(host / 4), name + "/eth0"));
    }
    const Port near = at(groups[0], "group-b");
    topology.add_cable(near, at(groups[1], "group-a"));
    return topology.to_message();
  }
};

TEST_F(TicketForAProvider, NamesTheNicAndNoCableThatDoesNotExist) {
  sim.inject({.at = sim.link("group-a:gpu-02/eth0"), .loss = 0.05});
  const api::Ticket it = await("packet_loss", "nic_or_uplink");
  EXPECT_EQ(it.finding(), "provider");
  EXPECT_THAT(words_of(it), AllOf(HasSubstr("host gpu-02, port eth0"),
                                  HasSubstr("Address 198.18.0.3 "), Not(HasSubstr("gpu-02/eth0")),
                                  Not(HasSubstr("Cable label")), HasSubstr("instance ids")));
}

TEST_F(TicketForAProvider, GivesTheAddressesOfTheFlowsAcrossItsFabric) {
  sim.inject({.at = sim.link("group-a:group-b"), .loss = 0.05});
  const api::Ticket it = await("packet_loss", "unseen_fabric");
  EXPECT_EQ(it.parts(0).type(), "fabric");
  ASSERT_GE(it.endpoints_size(), 2);
  for (const api::TicketEnd& end : it.endpoints()) {
    EXPECT_THAT(end.address(), StartsWith("198.18.0."));
    EXPECT_EQ(end.source(), "recorded");
  }
  EXPECT_TRUE(has_steps(it, {"source ports", "will not help"}));
}

}  // namespace
}  // namespace fabricscope::ticket
