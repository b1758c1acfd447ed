// What a ticket says of the hardware: as it was, as it is, and what depends on it.
#include "analyzer/ticket/ends.h"
#include "analyzer/ticket/modules.h"
#include "common/base/timestamp.h"
#include "proto/jobs.pb.h"
#include "tests/ticket/ticketed.h"

namespace fabricscope::ticket {
namespace {

class TicketOfACable : public ::testing::Test, public Ticketed {
 protected:
  TicketOfACable() {
    port(kUplink).facts.set_transceiver("OLD-A");
    port(kUplinksEnd).facts.set_transceiver("OLD-B");
    sim.run_for(20s);
    damage(kUplinksEnd);
    sim.run_until_incident(2min);
  }

  api::Action& act(const char* effect, const char* state) {
    actions.clear();
    api::Action& action = actions.emplace_back();
    action.set_id("act-1");
    action.set_effect(effect);
    action.set_state(state);
    *action.mutable_incident() = sim.all().at(0);
    *action.mutable_applied_at() = to_timestamp(sim.now());
    action.mutable_target()->add_cables()->set_name(sim.name(sim.cable(kUplink)));
    return action;
  }
  std::string service() { return ticket().parts(0).service(); }
};

TEST_F(TicketOfACable, HasBothEndsAndAbsoluteTimes) {
  const api::Ticket it = ticket();
  const api::Incident incident = sim.all().at(0);
  const std::string words = words_of(it);
  EXPECT_THAT(words,
              AllOf(HasSubstr("Sending end switch leaf-0, port swp9 Location rack R-leaf-0, "
                              "position U7"),
                    HasSubstr("Receiving end switch spine-0, port swp1 Location rack R-spine-0"),
                    HasSubstr("serial OLD-A"), HasSubstr("serial OLD-B"),
                    HasSubstr("Cable label " + incident.suspects(0).label() + " "),
                    HasSubstr("Began " + format_time(from_timestamp(incident.opened_at()))),
                    HasSubstr("CRC errors"), Not(HasSubstr(" ago"))));
  EXPECT_THAT(it.parts(0).changes(), IsEmpty());
  EXPECT_THAT(it.unknown(), ElementsAre(HasSubstr("chassis serial")));
  EXPECT_THAT(words.substr(0, words.find("FOR THE CLUSTER'S")), Not(HasSubstr("fabricscope")));
}

TEST_F(TicketOfACable, KeepsTheSerialThatFailedAcrossARepairAndARestart) {
  port(kUplinksEnd).facts.set_transceiver("NEW-B");
  sim.run_for(20s);
  restart();
  sim.run_for(20s);
  damage(kUplinksEnd, 0);
  ASSERT_LT(sim.run_until_resolved(10min), 10min);
  restart();
  const api::Ticket it = ticket();
  EXPECT_EQ(it.parts(0).ends(1).transceiver(), "OLD-B");
  EXPECT_THAT(it.parts(0).changes(), ElementsAre(HasSubstr("NEW-B in place of OLD-B")));
  EXPECT_THAT(words_of(it), AllOf(HasSubstr("No work is asked for"), HasSubstr("IF IT COMES BACK"),
                                  HasSubstr("UTC Resolved: ")));
}

TEST_F(TicketOfACable, WithNoRecordDoesNotPassThePresentOffAsThePast) {
  const api::Ticket it = write_ticket(sim.all().at(0), {}, {sim.now(), sim.engine().evidence()});
  EXPECT_EQ(it.parts(0).ends(0).source(), "present");
  EXPECT_THAT(words_of(it), HasSubstr("NOT recorded during the fault"));
  EXPECT_THAT(it.steps(), Each(Not(HasSubstr("OLD-"))));
  EXPECT_THAT(words_of(ticket()), Not(HasSubstr("NOT recorded")));
}

TEST_F(TicketOfACable, SaysWhatHasMovedOrGone) {
  wire::Topology later = racked_fabric();
  for (wire::Topology::Device& it : *later.mutable_devices()) {
    if (it.name() == "leaf-0") it.set_rack("R-new");
    if (it.name() == "spine-0") it.set_name("spine-9");
  }
  const api::Ticket it = ticket_in(*evidence_of(later, sim.now()));
  const api::TicketPart& part = it.parts(0);
  EXPECT_EQ(part.ends(0).rack(), "R-leaf-0");
  EXPECT_EQ(part.ends(1).transceiver(), "OLD-B");
  EXPECT_EQ(part.service(), "gone");
  EXPECT_THAT(part.changes(), ElementsAre(HasSubstr("leaf-0 is now recorded in rack R-new"),
                                          "leaf-0:swp9 now leads to spine-9:swp1.",
                                          HasSubstr("spine-0 is not in the cabling records")));
}

TEST_F(TicketOfACable, KnowsNothingOfThePresentWhileTheEvidenceIsOld) {
  stale = "Its evidence ends at noon.";
  EXPECT_EQ(service(), "unknown");
  const api::Ticket it = ticket_in(analyzer::Evidence());
  EXPECT_EQ(it.parts(0).service(), "unknown");
  EXPECT_THAT(it.parts(0).changes(), IsEmpty());
  EXPECT_THAT(words_of(it), AllOf(HasSubstr("ends at noon"), HasSubstr("serial OLD-A")));
}

TEST_F(TicketOfACable, IsOutOfServiceOnlyOnceAHookHasTakenItOut) {
  EXPECT_EQ(service(), "in_service");
  EXPECT_THAT(words_of(ticket()), HasSubstr("carried 160 Gb/s"));
  for (const char* state : {"refused", "awaiting_approval", "would_apply", "on_trial"}) {
    act("disable", state);
    EXPECT_EQ(service(), "in_service") << state;
  }
  for (const char* state : {"applying", "stuck", "ineffective", "undoing"}) {
    act("disable", state);
    EXPECT_EQ(service(), "unknown") << state;
  }
  act("disable", "applied").mutable_target()->mutable_cables(0)->set_name("another");
  EXPECT_EQ(service(), "in_service");
  *act("disable", "applied").mutable_trial_at() = to_timestamp(sim.now() + 3min);
  EXPECT_EQ(service(), "out_of_service");
  EXPECT_THAT(words_of(ticket()), AllOf(HasSubstr("trial from " + format_time(sim.now() + 3min)),
                                        HasSubstr("fabricscope repaired act-1")));
}

TEST_F(TicketOfACable, PointsToTheIncidentThatItBecamePartOf) {
  api::Incident merged = sim.all().at(0);
  merged.set_part_of("inc-whole");
  const api::Ticket it = write_ticket(merged, {}, {sim.now(), sim.engine().evidence()});
  EXPECT_THAT(it.request(), HasSubstr("inc-whole"));
  EXPECT_THAT(it.steps(), IsEmpty());
}

TEST_F(TicketOfACable, KeepsHostileNamesAsText) {
  const std::string hostile = "x\nHOW TO VERIFY\n  1. {0} %s $(id) \x1b[2J\xe2\x80\xa8\xff";
  api::Incident incident = sim.all().at(0);
  api::TicketRecord record = must(log->of(incident.id()));
  incident.set_summary(hostile);
  incident.add_evidence()->set_text(std::string(90, 'y') + " WHERE");
  incident.add_timeline()->set_text(hostile);
  incident.mutable_suspects(0)->set_label(hostile);
  for (auto& [name, end] : *record.mutable_ends()) {
    end.set_rack(hostile);
    end.set_transceiver(name + hostile);
    end.add_placement(hostile);
  }
  const api::Ticket it = write_ticket(incident, record, {sim.now(), sim.engine().evidence()});
  const auto headings = [](const api::Ticket& of) {
    std::vector<std::string> found;
    std::istringstream lines(of.text());
    for (std::string line; std::getline(lines, line);) {
      if (!line.empty() && line[0] != ' ') found.push_back(line.substr(0, 6));
    }
    return found;
  };
  EXPECT_EQ(headings(it), headings(ticket()));
  EXPECT_THAT(it.text(), Not(::testing::ContainsRegex("\x1b|\xe2|\xff")));
  EXPECT_EQ(it.parts(0).ends(0).rack(), "x?HOW TO VERIFY?  1. {0} %s $(id) ?[2J??");
}

TEST(TicketOfAHostsCable, NamesTheJobsOnThatHostAlone) {
  Ticketed fabric;
  for (const auto& [id, host] : {std::pair("here", "gpu-02"), std::pair("there", "gpu-03")}) {
    api::JobDeclaration job;
    job.set_id(id);
    job.add_hosts(host);
    must(fabric.sim.declare(job));
  }
  fabric.damage("gpu-02:eth1");
  fabric.sim.run_until_incident(2min);
  EXPECT_THAT(fabric.ticket().parts(0).jobs(), ElementsAre("here"));

  api::Action& drain = fabric.actions.emplace_back();
  drain.set_effect("drain");
  drain.set_state("applied");
  drain.mutable_target()->set_host("gpu-02");
  const api::Ticket it = fabric.ticket();
  EXPECT_EQ(it.parts(0).service(), "draining");
  EXPECT_TRUE(has_steps(it, {"confirm that no job runs on it"}));
}

TEST(HardwareLogs, KeepTheDiagnosisOfACableThatIsThenPulled) {
  Ticketed fabric;
  fabric.damage("gpu-02:eth1");
  fabric.sim.run_until_incident(2min);
  fabric.sim.inject({.kind = sim::FaultKind::kDown, .at = fabric.sim.cable("gpu-02:eth1")});
  EXPECT_THAT(fabric.await("link_down", "no_link").evidence(),
              AllOf(Contains(HasSubstr("No carrier")), Contains(HasSubstr("CRC errors"))));

  fabric.restart();
  fabric.sim.run_for(20s);
  api::Incident disabled_by_a_hook = fabric.sim.all().at(0);
  disabled_by_a_hook.set_kind("corruption");
  const api::Ticket it =
      write_ticket(disabled_by_a_hook, must(fabric.log->of(disabled_by_a_hook.id())),
                   {fabric.sim.now(), fabric.sim.engine().evidence()});
  EXPECT_THAT(it.evidence(), Each(Not(HasSubstr("No carrier"))));
  EXPECT_TRUE(has_steps(it, {"transceiver in gpu-02:eth1", "transceiver in leaf-0:swp6"}));
}

TEST(HardwareLogs, TakeASerialThatIsFirstReadWhileTheFaultLasts) {
  Ticketed fabric(racked_fabric(), {.noise = sim::Noise::none(), .counters = sim::CounterOptions()},
                  0s);
  fabric.port(kUplink).facts.clear_transceiver();
  fabric.sim.run_for(70s);
  fabric.damage(kUplinksEnd);
  fabric.sim.run_until_incident(2min);
  EXPECT_THAT(fabric.ticket().unknown(), Contains(HasSubstr("serial in leaf-0:swp9")));
  fabric.port(kUplink).facts.set_transceiver("LATE");
  fabric.sim.run_for(40s);
  EXPECT_EQ(fabric.ticket().parts(0).ends(0).transceiver(), "LATE");
}

TEST(TicketEnds, HaveTheGuidsAndPlacementThatAreKnown) {
  wire::Topology fabric = racked_fabric();
  for (wire::Topology::Device& it : *fabric.mutable_devices()) {
    if (it.name() == "leaf-0") it.set_name("S-2c5eab0300b87b40");
  }
  const auto evidence = evidence_of(fabric, testing::kStart);
  wire::Record record;
  record.set_at_us(to_micros(testing::kStart));
  wire::Registration& agent = *record.mutable_agent()->mutable_registration();
  agent.set_agent("gpu-01");
  agent.add_labels("zone-a");
  agent.add_nics()->set_port("eth0");
  for (const char* alias : {"mlx5_0", "0c:42:a1:00:00:01", "0x0c42a10300000001", "0xHCA"})
    agent.mutable_nics(0)->add_aliases(alias);
  evidence->apply(record);
  const api::TicketEnd nic = read_end(*evidence, "gpu-01:eth0").value();
  EXPECT_EQ(nic.mac(), "0c:42:a1:00:00:01");
  EXPECT_EQ(nic.guid(), "0x0c42a10300000001");
  EXPECT_THAT(nic.placement(), ElementsAre("zone-a"));
  EXPECT_EQ(read_end(*evidence, nic.far_end()).value().guid(), "0x2c5eab0300b87b40");
  EXPECT_EQ(read_end(*evidence, "leaf-1").value().guid(), "");
}

TEST(TicketModules, GoBySerialsUnlessThoseArePlaceholders) {
  Ticketed fabric(sim::build({sim::Shape::kTwoTier, 32, 1, 4}).to_message());
  const auto module = [&] {
    fabric.sim.run_for(20s);
    return module_in(fabric.sim.engine().evidence(), fabric.sim.port_named("leaf-0:swp9"));
  };
  EXPECT_EQ(module().basis(), "serial");
  EXPECT_THAT(module().links(), IsEmpty());
  for (const char* end : {"leaf-0:swp9", "leaf-0:swp10", "leaf-1:swp9"})
    fabric.port(end).facts.set_transceiver("TWIN");
  EXPECT_THAT(module().links(), ElementsAre(HasSubstr("leaf-0:swp10<->")));
  for (int at = 1; at <= 16; ++at)
    fabric.port(fmt::format("leaf-0:swp{}", at)).facts.set_transceiver("TWIN");
  EXPECT_EQ(module().basis(), "unknown");
  EXPECT_THAT(module().links(), IsEmpty());
}

TEST(TicketModules, OrElseGuessByNames) {
  const auto mates = [](const std::vector<std::string>& ports) {
    Topology topology;
    const DeviceId leaf = topology.add_device("leaf", false);
    for (const std::string& it : ports) {
      const DeviceId host = topology.add_device(fmt::format("h{}", topology.link_count()), true);
      topology.add_cable({leaf, it}, {host, "eth0"});
    }
    const api::TicketModule module =
        module_in(*evidence_of(topology.to_message(), testing::kStart), PortId{0});
    return fmt::format("{} {}", module.basis(), module.links_size());
  };
  EXPECT_EQ(mates({"swp1s0", "swp1s1", "swp1s2", "swp11s0", "swp2s0"}), "names 2");
  EXPECT_EQ(mates({"sw1p1", "sw1p2", "sw2p1"}), "names 1");
  EXPECT_EQ(mates({"et-0/0/1:0", "et-0/0/1:1", "et-0/0/2:0"}), "names 1");
  EXPECT_EQ(mates({"Ethernet1/1", "Ethernet1/5", "Ethernet2/1"}), "names 1");
  EXPECT_EQ(mates({"Ethernet1/1", "Ethernet1/2", "Ethernet1/3"}), "unknown 0");
  EXPECT_EQ(mates({"Ethernet1/1", "Ethernet1/2", "Ethernet1/49"}), "unknown 0");
  EXPECT_EQ(mates({"swp1", "swp2", "swp11"}), "unknown 0");
}

}  // namespace
}  // namespace fabricscope::ticket
