// What is said of a fabric whose switches do not show, and of one that is still being discovered.
#include "analyzer/api/coverage.h"
#include "analyzer/api/status.h"
#include "analyzer/cli/render.h"
#include "analyzer/topology/export.h"
#include "analyzer/topology/shape.h"
#include "common/formats/topology_file.h"
#include "common/import/topology_writer.h"
#include "tests/sim/simulation.h"
#include "tests/support/scratch.h"

namespace fabricscope::sim {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using ::testing::Not;
using ::testing::SizeIs;

// Groups g0 and up of four hosts each, in a mesh or below one hub.
Topology rented_cluster(int groups, bool meshed = true) {
  Topology topology;
  int addresses = 0;
  const auto port = [&](DeviceId device, std::string name) {
    ++addresses;
    return Port{device, std::move(name),
                IpAddress::parse(fmt::format("198.18.{}.{}", addresses / 256, addresses % 256))};
  };
  std::vector<DeviceId> all;
  if (!meshed) all.push_back(topology.add_device("unseen", false, {}, Standing::kUnseen));
  for (int at = 0; at < groups; ++at) {
    const std::string name = fmt::format("group-g{}", at);
    const DeviceId group = topology.add_device(name, false, {}, Standing::kGroup);
    for (int host = 1; host <= 4; ++host) {
      const std::string gpu = fmt::format("gpu-{:02}", 4 * at + host);
      Port nic = port(topology.add_device(gpu, true), "eth0");
      topology.add_cable(std::move(nic), port(group, gpu + "/eth0"));
    }
    for (const DeviceId other : all) {
      Port near = port(other, name);
      topology.add_cable(std::move(near), port(group, topology.device(other).name));
    }
    if (meshed) all.push_back(group);
  }
  return topology;
}

// An analyzer that reads a simulation's log, in which the test changes the topology's names.
class RenamedLog {
 public:
  explicit RenamedLog(Simulation& sim) : sim_(sim) {
    sim.on_record = [this](const wire::Record& record) { hear(record); };
  }

  // As the collector does, but for paths that have since been replaced.
  void change_to(const Topology& topology) {
    wire::Record record;
    *record.mutable_topology() = topology.to_message();
    feed(record);
    for (const auto* said : {&agents_, &plans_, &paths_}) {
      for (const auto& [key, it] : *said) feed(it);
    }
  }
  std::vector<api::Incident> open() const { return engine.tracker().open(); }

  analyzer::Engine engine;

 private:
  void hear(const wire::Record& record) {
    if (record.has_agent()) agents_[record.agent().registration().agent()] = record;
    if (record.has_report())
      agents_.at(record.report().report().agent())
          .mutable_agent()
          ->set_last_heard_us(record.at_us());
    if (record.has_plan()) plans_[record.plan().agent()] = record;
    if (record.has_path())
      paths_[fmt::format("{} {}", record.path().flow(), record.path().reverse())] = record;
    if (!record.has_topology() || cursor_ == 0) feed(record);
  }

  void feed(const wire::Record& record) {
    wire::LogBatch batch;
    *batch.add_records() = record;
    batch.mutable_records(0)->set_at_us(to_micros(sim_.now()));
    batch.mutable_records(0)->set_cursor(++cursor_);
    batch.set_head(cursor_);
    engine.apply(batch);
  }

  Simulation& sim_;
  uint64_t cursor_ = 0;
  std::map<std::string, wire::Record> agents_;
  std::map<std::string, wire::Record> plans_;
  std::map<std::string, wire::Record> paths_;
};

class RentedCluster : public Simulation {
 public:
  explicit RentedCluster(int groups, bool meshed = true)
      : Simulation(rented_cluster(groups, meshed),
                   {.noise = Noise::none(), .forwarding = {.replies = {.silent = 1}}}) {
    run_for(25s);
  }

  api::Incident incident() const { return all().at(0); }
  std::string explained() const { return cli::render_explanation(incident(), now()); }
};

TEST(StandIns, LossBetweenANicAndItsGroupIsTheNics) {
  RentedCluster sim(2);
  sim.inject({.at = sim.link("group-g0:gpu-02/eth0"), .loss = 0.05});
  EXPECT_LT(sim.run_until_incident(30s), 20s);
  sim.run_for(70s);
  ASSERT_THAT(sim.verdicts(), ElementsAre("packet_loss gpu-02:eth0"));
  EXPECT_THAT(sim.incident().suspects(), SizeIs(1));
  EXPECT_EQ(sim.incident().suspects(0).type(), "nic");
  EXPECT_EQ(sim.incident().suspects(0).link(), "group-g0:gpu-02/eth0->gpu-02:eth0");
  EXPECT_THAT(sim.incident().summary(), HasSubstr("loss on gpu-02:eth0 (receiving)"));
  EXPECT_THAT(sim.incident().advice(), HasSubstr("replace the instance"));
  EXPECT_THAT(sim.explained(), Not(HasSubstr("gpu-02/eth0")));
  sim.heal();
  EXPECT_LT(sim.run_until_resolved(180s), 100s);
  EXPECT_THAT(sim.all(), SizeIs(1));
}

TEST(StandIns, ANicThatIsSlowOrDownIsNamedToo) {
  RentedCluster sim(2);
  sim.run_for(30s);
  sim.inject({.kind = FaultKind::kLatency, .at = sim.cable("gpu-02:eth0"), .delay = 200us});
  sim.run_until_incident(120s);
  sim.inject({.kind = FaultKind::kDown, .at = sim.cable("gpu-07:eth0")});
  sim.run_for(30s);
  ASSERT_THAT(sim.verdicts(), ElementsAre("latency gpu-02:eth0", "link_down gpu-07:eth0"));
  EXPECT_EQ(sim.all()[1].summary(), "gpu-07:eth0 is down");
  for (const api::Incident& it : sim.all()) EXPECT_THAT(it.advice(), HasSubstr("the provider"));
}

TEST(StandIns, LossOfSomeFlowsBetweenTwoGroupsIsTheProviders) {
  for (const int groups : {2, 4}) {
    RentedCluster sim(groups);
    sim.inject({.at = sim.link("group-g0:group-g1"), .loss = 0.3, .tuple_share = 0.25});
    sim.run_for(45s);
    ASSERT_THAT(sim.verdicts(), ElementsAre("packet_loss group-g0:group-g1->group-g1:group-g0"));
    EXPECT_THAT(sim.incident().summary(),
                HasSubstr(" in the provider's fabric from group-g0 to group-g1"));
    EXPECT_THAT(sim.incident().advice(), HasSubstr("Send the provider"));
  }
}

TEST(StandIns, AllOfAGroupsLinksToOthersAreOneIncident) {
  RentedCluster sim(6);
  for (int other = 1; other < 6; ++other)
    sim.inject({.at = sim.cable(fmt::format("group-g0:group-g{}", other)), .loss = 0.05});
  sim.run_for(70s);
  ASSERT_THAT(sim.verdicts(), ElementsAre("packet_loss group-g0"));
  EXPECT_THAT(sim.incident().summary(), AllOf(HasSubstr("provider's fabric"), HasSubstr("g0")));
  sim.heal();
  EXPECT_LT(sim.run_until_resolved(180s), 100s);
  EXPECT_THAT(sim.all(), SizeIs(1));
}

TEST(StandIns, SoAreMostOfThemButNotAFew) {
  RentedCluster sim(6);
  const auto lose_towards = [&](int other) {
    sim.inject({.at = sim.link(fmt::format("group-g0:group-g{}", other)), .loss = 0.05});
  };
  lose_towards(1);
  lose_towards(2);
  sim.run_for(30s);
  EXPECT_THAT(sim.verdicts(), AllOf(SizeIs(2), ::testing::Each(HasSubstr("->"))));
  lose_towards(3);
  lose_towards(4);
  sim.run_for(60s);
  ASSERT_THAT(sim.open(), SizeIs(1));
  EXPECT_EQ(sim.open()[0].suspects(0).name(), "group-g0");
  EXPECT_THAT(sim.open()[0].summary(),
              HasSubstr("loss in the provider's fabric between group-g0 and 4 other groups"));
  sim.heal();
  EXPECT_LT(sim.run_until_resolved(180s), 100s);
  EXPECT_THAT(sim.all(), SizeIs(2));
}

TEST(StandIns, AGroupAndItsHubAreNotCalledSwitches) {
  RentedCluster sim(3, false);
  sim.inject({.at = sim.link("group-g1:unseen"), .loss = 0.05});
  sim.run_until_incident(40s);
  EXPECT_THAT(sim.incident().summary(), HasSubstr("fabric from group-g1 to the other groups"));

  RentedCluster other(3);
  other.inject({.at = other.device("group-g2"), .loss = 0.05});
  other.run_for(40s);
  ASSERT_THAT(other.verdicts(), ElementsAre("packet_loss group-g2"));
  EXPECT_THAT(other.incident().summary(), HasSubstr("loss in the provider's fabric at group-g2"));
}

TEST(StandIns, HavingNoSwitchIsALimitAndNoFault) {
  Topology discovered = rented_cluster(2);
  Simulation sim(discovered, {.noise = Noise::none(), .forwarding = {.replies = {.silent = 1}}});
  RenamedLog log(sim);
  sim.run_for(5s);
  discovered.mark_discovered();
  log.change_to(discovered);
  sim.run_for(25s);
  const api::Status status = analyzer::describe_status(log.engine.evidence(), log.open(), {});
  EXPECT_EQ(status.verdict(), "no_fault_found");
  EXPECT_THAT(status.warnings(), IsEmpty());
  EXPECT_THAT(
      cli::render_status(status, {}, sim.now()),
      AllOf(HasSubstr("discovered: no switch and 2 groups of NICs"), HasSubstr("No switch shows")));
  EXPECT_THAT(cli::render_coverage(analyzer::describe_coverage(log.engine.evidence()), false),
              HasSubstr("No switch shows"));
  EXPECT_THAT(cli::render_shape(analyzer::describe_shape(discovered)),
              AllOf(HasSubstr("8 hosts with 8 NICs.\n"), HasSubstr("2 groups"),
                    Not(HasSubstr("TIER")), Not(HasSubstr("Not known"))));
  EXPECT_THAT(must(analyzer::topology_as_slurm(sim.topology())),
              HasSubstr("SwitchName=provider Switches=group-g[0-1]\n"));
}

TEST(DiscoveredExport, ALooseAddressAndAMadeUpPortNameStayOutOfThePlan) {
  Topology fabric = rented_cluster(1);
  const DeviceId leaf = fabric.add_device("switch-198.19.0.1", false, {}, Standing::kTraced);
  const DeviceId spine = fabric.add_device("spine", false);
  const auto answering = [](DeviceId device, const char* address, bool loose) {
    return Port{device, address, IpAddress::parse(address), loose};
  };
  fabric.add_cable(answering(leaf, "198.19.0.1", false), answering(spine, "198.19.0.2", true));
  const Topology plan = must(parse_topology(topology_as_yaml(fabric), "plan"));
  EXPECT_EQ(plan.summary(), fabric.summary());
  EXPECT_FALSE(plan.has_name(plan.find_address(*IpAddress::parse("198.19.0.1")).value()));
  EXPECT_EQ(plan.find_address(*IpAddress::parse("198.19.0.2")), std::nullopt);
  EXPECT_THAT(analyzer::export_caveats(fabric),
              ElementsAre(HasSubstr("Stand-ins"), HasSubstr("only from traces"),
                          HasSubstr("1 port has no address")));
  EXPECT_THAT(analyzer::export_caveats(plan), IsEmpty());
}

Topology as_traces_show(const Topology& named) {
  wire::Topology message = named.to_message();
  for (wire::Topology::Cable& cable : *message.mutable_cables()) {
    for (wire::Topology::Port* port : {cable.mutable_a(), cable.mutable_b()}) {
      wire::Topology::Device& device = *message.mutable_devices(static_cast<int>(port->device()));
      if (device.is_host()) continue;
      port->set_name(IpAddress::from_bytes(port->address()).value().text());
      device.set_name("switch-" + port->name());
      device.set_standing(wire::Topology::Device::TRACED);
    }
  }
  return must(Topology::from_message(message));
}

TEST(TopologyChanges, AnIncidentFollowsItsSuspectToItsRealName) {
  const Topology named = build({Shape::kTwoTier, 16, 1, 2});
  const Topology traced = as_traces_show(named);
  const PortId uplink = far_end(must(named.port_named("spine-0:swp1")));
  for (const Place& place :
       {Place::link(link_from(uplink)), Place::device(named, named.owner(far_end(uplink)))}) {
    Simulation sim(traced, {.noise = Noise::none()});
    RenamedLog log(sim);
    sim.warm_up();
    sim.inject({.at = place, .loss = 0.05});
    sim.run_for(30s);
    ASSERT_THAT(log.open(), SizeIs(1));
    const api::Incident before = log.open()[0];
    EXPECT_EQ(before.suspects(0).name(), place.name(traced));
    EXPECT_TRUE(analyzer::has_evidence(before, "names"));

    log.change_to(named);
    sim.run_for(1s);
    ASSERT_THAT(log.open(), SizeIs(1));
    EXPECT_EQ(log.open()[0].suspects(0).name(), place.name(named));
    EXPECT_THAT(log.open()[0].summary() + log.open()[0].advice(), Not(HasSubstr("198.")));
    sim.run_for(40s);
    ASSERT_THAT(log.open(), SizeIs(1));
    EXPECT_EQ(log.open()[0].id(), before.id());
    EXPECT_FALSE(analyzer::has_evidence(log.open()[0], "names"));
    EXPECT_THAT(log.engine.take_resolved(), IsEmpty());
  }
}

TEST(TopologyChanges, ANicsIncidentFollowsItFromAGroupToItsSwitch) {
  Simulation sim(rented_cluster(2), {.noise = Noise::none()});
  RenamedLog log(sim);
  sim.run_for(25s);
  sim.inject({.at = sim.link("gpu-02:eth0"), .loss = 0.05});
  sim.run_for(20s);
  wire::Topology named = sim.topology().to_message();
  named.mutable_devices(0)->set_name("leaf-0");
  named.mutable_devices(0)->set_standing(wire::Topology::Device::NAMED);
  log.change_to(must(Topology::from_message(named)));
  sim.run_for(40s);
  ASSERT_THAT(log.open(), SizeIs(1));
  EXPECT_THAT(log.open()[0].timeline(0).text(), HasSubstr("gpu-02:eth0 (sending)"));
  EXPECT_EQ(log.open()[0].suspects(0).name(), "gpu-02:eth0->leaf-0:gpu-02/eth0");
  EXPECT_THAT(log.engine.take_resolved(), IsEmpty());
}

TEST(TopologyChanges, ALossyCableThatTurnsOutToBeSwappedHasBothIncidents) {
  Topology fabric = build({Shape::kTwoTier, 16, 1, 2});
  Simulation sim(fabric, {.noise = Noise::none()});
  RenamedLog log(sim);
  sim.warm_up();
  sim.inject({.at = sim.link("gpu-01:eth0"), .loss = 0.05});
  sim.run_for(20s);
  const std::array nics = {sim.port_named("gpu-01:eth0"), sim.port_named("gpu-08:eth0")};
  for (const int at : {0, 1})
    fabric.add_displaced({fabric.port(nics[at]), fabric.port(far_end(nics[1 - at]))});
  log.change_to(fabric);
  sim.run_for(30s);
  const auto of_kind = [](const char* kind) {
    return ::testing::Property(&api::Incident::kind, kind);
  };
  EXPECT_THAT(log.open(), ElementsAre(of_kind("packet_loss"), of_kind("miscabling")));
  EXPECT_THAT(log.engine.take_resolved(), IsEmpty());
}

TEST(TopologyChanges, AFreshWindowIsNoRecovery) {
  Simulation sim({.fabric = {Shape::kTwoTier, 16, 1, 2}, .noise = Noise::none()});
  RenamedLog log(sim);
  sim.warm_up();
  sim.kill_agent("gpu-01");
  sim.inject({.kind = FaultKind::kFlap, .at = sim.cable("gpu-03:eth0")});
  sim.inject({.kind = FaultKind::kStalls, .at = sim.device("gpu-05")});
  sim.inject({.kind = FaultKind::kNoRoute, .at = sim.nic("gpu-07:eth0")});
  sim.run_for(4min);
  ASSERT_THAT(log.open(), SizeIs(4));
  Topology changing = sim.topology();
  for (int change = 0; change < 30; ++change) {
    changing.add_device(fmt::format("spare-{}", change), false);
    log.change_to(changing);
    sim.run_for(13s);
  }
  EXPECT_THAT(log.open(), SizeIs(4));
  EXPECT_THAT(log.engine.take_resolved(), IsEmpty());
}

class BeforeAnyPeer : public ::testing::Test {
 protected:
  BeforeAnyPeer() { log_topology(); }

  // Each is another version.
  void log_topology() {
    wire::Record record;
    record.mutable_topology()->set_version(evidence_.generation() + 1);
    record.mutable_topology()->set_discovered(true);
    record.set_at_us(to_micros(now_));
    evidence_.apply(record);
  }

  api::Status status_after(Duration length) {
    for (const Time end = now_ + length; now_ < end; now_ += 1s) {
      wire::Record record;
      record.set_at_us(to_micros(now_));
      for (const wire::Registration& it : agents) {
        *record.mutable_agent()->mutable_registration() = it;
        record.mutable_agent()->set_last_heard_us(to_micros(now_));
        evidence_.apply(record);
        record.mutable_report()->mutable_report()->set_agent(it.agent());
        record.mutable_report()->mutable_report()->mutable_counters()->Add(polls.begin(),
                                                                           polls.end());
        evidence_.apply(record);
      }
      record.mutable_tick();
      evidence_.apply(record);
    }
    return analyzer::describe_status(evidence_, {}, {});
  }

  wire::Registration& add_agent(const char* name) {
    agents.emplace_back().set_agent(name);
    agents.back().set_epoch(1);
    return agents.back();
  }

  std::vector<wire::Registration> agents;
  std::vector<wire::CounterReport> polls;

 private:
  Time now_ = testing::kStart;
  analyzer::Evidence evidence_;
};

TEST_F(BeforeAnyPeer, TheVerdictIsUnknownAndOnlyAMinuteOfItIsAWarning) {
  EXPECT_THAT(status_after(1s).warnings(), ElementsAre(HasSubstr("No agent has registered")));
  add_agent("gpu-01").add_nics()->set_port("eth0");
  const api::Status early = status_after(40s);
  EXPECT_EQ(early.verdict(), "unknown");
  EXPECT_EQ(early.agents(0).state(), "no_peer_yet");
  EXPECT_THAT(early.warnings(), IsEmpty());
  EXPECT_THAT(early.notes(), ElementsAre(HasSubstr("gpu-01:eth0 has reached no peer yet")));

  log_topology();
  EXPECT_THAT(status_after(30s).warnings(), ElementsAre(HasSubstr("on a second host")));
  add_agent("gpu-02").add_nics()->set_port("eth0");
  add_agent("gpu-03");
  const api::Status late = status_after(70s);
  EXPECT_EQ(late.verdict(), "unknown");
  EXPECT_THAT(late.warnings(),
              ElementsAre(HasSubstr("gpu-03 has found no fabric NIC"),
                          AllOf(HasSubstr("gpu-01:eth0 and gpu-02:eth0"), HasSubstr("firewalls"))));
}

TEST_F(BeforeAnyPeer, ASwitchThatIsNotKnownYetIsAProblemOnlyIfItCannotBePolled) {
  add_agent("poller").add_switches("leaf-0");
  EXPECT_EQ(status_after(5s).counter_sources(0).state(), "waiting");
  polls.emplace_back().set_switch_name("leaf-0");
  polls.back().set_failed(true);
  polls.back().set_problem("the password is refused");
  EXPECT_THAT(status_after(5s).warnings(), Contains(HasSubstr("the password is refused")));
}

}  // namespace
}  // namespace fabricscope::sim
