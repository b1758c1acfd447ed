#include <gmock/gmock.h>

#include "tests/support/cluster.h"
#include "tests/support/plans.h"

namespace fabricscope::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::UnorderedElementsAre;

// Each cable's ends share a /31.
Topology numbered(const Clos& clos = {}) {
  uint32_t next = 0;
  return with_cables(make_topology(clos), [&](wire::Topology::Cable& it) {
    for (wire::Topology::Port* end : {it.mutable_a(), it.mutable_b()}) {
      end->set_address(
          IpAddress::parse(fmt::format("198.18.{}.{}", next / 256, next % 256)).value().bytes());
      ++next;
    }
  });
}

std::vector<std::string> switch_names(const Cluster& cluster) {
  std::vector<std::string> names;
  for (const Device& it : cluster.collector().topology().devices()) {
    if (!it.is_host) names.push_back(it.name);
  }
  return names;
}

std::string address_at(const Cluster& cluster, const std::string& port) {
  return cluster.topology.port(port_named(cluster.topology, port)).address.value().text();
}

void survey_switches(Cluster& cluster, const std::string& prefix, bool neighbours, bool addresses) {
  for (const Device& it : cluster.topology.devices()) {
    if (!it.is_host && it.name.starts_with(prefix))
      cluster.survey(survey_of(cluster.topology, it.name, neighbours, addresses));
  }
}

TEST(WithNoFile, TracesGiveEverySwitchAndCableAndThenALossyLink) {
  Cluster cluster({.fabric = numbered(), .plan = no_file()});
  cluster.run_for(3s);
  EXPECT_EQ(cluster.network.packets_from.size(), 8U) << "probing starts at once";
  cluster.run_for(27s);
  EXPECT_EQ(wiring(cluster.collector().topology()), wiring(cluster.topology));
  EXPECT_THAT(cluster.all(), IsEmpty());

  const uint64_t version = cluster.collector().topology_version();
  cluster.break_link("leaf-1:swp50", 0.1);
  EXPECT_LT(cluster.run_until_incident(30s), 15s);
  const std::string verdict =
      fmt::format("packet_loss switch-.*:{}->switch-.*:{}", address_at(cluster, "leaf-1:swp50"),
                  address_at(cluster, "spine-0:swp4"));
  EXPECT_THAT(cluster.verdicts(), ElementsAre(MatchesRegex(verdict)));

  cluster.start_collector();
  cluster.network.hash_seed = 99;
  cluster.run_for(20s);
  EXPECT_EQ(cluster.collector().topology_version(), version) << "through a restart and rerouting";
}

TEST(WithNoFile, RailsThatCannotReachEachOtherAreNoFault) {
  Cluster cluster({.fabric = numbered({.leaves_per_rail = 1, .spines = 0}), .plan = no_file()});
  cluster.run_for(45s);
  EXPECT_EQ(wiring(cluster.collector().topology()), wiring(cluster.topology));
  EXPECT_THAT(cluster.all(), IsEmpty());
}

TEST(WithNoFile, AHostJoinsLateAndANicThatReachesNobodyStaysOut) {
  Cluster cluster({.fabric = numbered(), .plan = no_file()});
  cluster.kill_agent("gpu-04");
  cluster.run_for(15s);
  EXPECT_EQ(cluster.collector().topology().nics().size(), 6U);
  const std::vector<std::string> names = switch_names(cluster);
  cluster.break_link("gpu-04:eth1", 1);
  cluster.start_agent("gpu-04");
  cluster.run_for(15s);
  EXPECT_EQ(cluster.collector().topology().nics().size(), 7U);
  EXPECT_EQ(cluster.collector().discovery().scouts().waiting(), 1U);
  cluster.heal();
  cluster.run_for(20s);
  EXPECT_EQ(wiring(cluster.collector().topology()), wiring(cluster.topology));
  EXPECT_THAT(switch_names(cluster), ::testing::IsSupersetOf(names));
  EXPECT_THAT(cluster.all(), IsEmpty());
}

TEST(WithNoFile, LeavesThatStartedWithoutTheirSpinesAreJoinedLater) {
  Cluster cluster({.fabric = numbered(), .plan = no_file()});
  cluster.break_switch("spine-0", 1);
  cluster.break_switch("spine-1", 1);
  cluster.run_for(30s);
  EXPECT_EQ(cluster.collector().topology().summary(), "4 hosts, 4 switches, 8 NICs and 8 cables");
  cluster.heal();
  cluster.run_for(110s);
  EXPECT_EQ(wiring(cluster.collector().topology()), wiring(cluster.topology));
  EXPECT_THAT(cluster.all(), IsEmpty());
}

TEST(WithNoFile, ABareCableElsewhereDoesNotKeepTracedTrunksOut) {
  Cluster cluster({.fabric = numbered(), .plan = no_file()});
  for (const auto& [device, far] : {std::pair("storage-0", "leaf-0"), {"leaf-0", "storage-0"}}) {
    wire::Survey survey;
    if (cluster.topology.find_device(device))
      survey = survey_of(cluster.topology, device, false, true);
    survey.set_device(device);
    wire::Survey::Port& port = *survey.add_ports();
    port.set_name("swp9");
    port.mutable_neighbour()->set_device(far);
    port.mutable_neighbour()->add_port_names("swp9");
    cluster.survey(survey);
  }
  survey_switches(cluster, "spine", false, true);
  cluster.run_for(20s);
  EXPECT_EQ(cluster.collector().topology().summary(), "4 hosts, 7 switches, 8 NICs and 25 cables");
}

TEST(WithNoFile, SwitchesThatAnswerFromALoopbackAreToldApart) {
  Cluster cluster({.fabric = numbered({.cables = 1}), .plan = no_file()});
  for (uint32_t id = 4; id < 10; ++id)
    cluster.network.loopbacks[DeviceId{id}] =
        IpAddress::parse(fmt::format("10.0.0.{}", id)).value();
  cluster.run_for(25s);
  EXPECT_EQ(cluster.collector().topology().summary(), cluster.topology.summary());
  cluster.break_link("spine-1:swp3", 0.1);
  cluster.run_until_incident(30s);
  EXPECT_THAT(
      cluster.verdicts(),
      ElementsAre(
          "packet_loss switch-10.0.0.9:to-switch-10.0.0.6->switch-10.0.0.6:to-switch-10.0.0.9"));
}

TEST(WithNoFile, SilentSpinesAreOneStandInAndALinkDownFromThemIsStillNamed) {
  Cluster cluster({.fabric = numbered(), .plan = no_file()});
  cluster.network.silent_switches = {DeviceId{8}, DeviceId{9}};
  cluster.run_for(35s);
  EXPECT_EQ(cluster.collector().topology().summary(), "4 hosts, 5 switches, 8 NICs and 24 cables");
  cluster.break_link("spine-1:swp3", 0.1);
  cluster.run_until_incident(30s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre(MatchesRegex("packet_loss unseen:.*:" +
                                                           address_at(cluster, "leaf-1:swp51"))));
}

TEST(WithNoFile, PollingAndLldpGiveTheRealNames) {
  Cluster cluster({.fabric = numbered(), .plan = no_file()});
  cluster.run_for(15s);
  survey_switches(cluster, "", true, true);
  cluster.run_for(5s);
  EXPECT_EQ(cable_names(cluster.collector().topology()), cable_names(cluster.topology));
  EXPECT_EQ(wiring(cluster.collector().topology()), wiring(cluster.topology));
}

TEST(WithNoFile, SwitchesAddressesAloneGiveTheRealNamesToo) {
  Cluster cluster({.fabric = numbered(), .plan = no_file()});
  survey_switches(cluster, "", false, true);
  cluster.run_for(20s);
  EXPECT_EQ(cable_names(cluster.collector().topology()), cable_names(cluster.topology));
}

TEST(RentedCluster, WithEveryHopSilentALossyNicIsNamed) {
  Cluster cluster({.fabric = numbered(), .plan = no_file()});
  for (uint32_t id = 4; id < 10; ++id) cluster.network.silent_switches.insert(DeviceId{id});
  cluster.run_for(30s);
  EXPECT_THAT(switch_names(cluster),
              UnorderedElementsAre("group-gpu-01/eth0", "group-gpu-01/eth1", "group-gpu-03/eth0",
                                   "group-gpu-03/eth1"));
  EXPECT_THAT(cluster.all(), IsEmpty());
  cluster.break_link("gpu-02:eth1", 0.1);
  cluster.run_until_incident(30s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("packet_loss gpu-02:eth1"));
}

TEST(RentedCluster, LatencyGivesGroupsAndLossBetweenThemIsTheProviders) {
  Cluster cluster({.fabric = numbered({.hosts = 8, .rails = 1}), .plan = no_file()});
  cluster.network.hides_hops = true;
  cluster.run_for(30s);
  EXPECT_THAT(switch_names(cluster),
              UnorderedElementsAre("group-gpu-01/eth0", "group-gpu-05/eth0"));
  cluster.break_link("leaf-0:swp49", 0.2);
  cluster.run_until_incident(60s);
  ASSERT_EQ(cluster.all().size(), 1U);
  EXPECT_THAT(cluster.all()[0].summary(), HasSubstr("provider"));
  EXPECT_THAT(cluster.all()[0].suspects(0).name(),
              MatchesRegex("group-gpu-01/eth0:.*>group-gpu-05/eth0:.*"));
}

TEST(RentedCluster, LabelsGiveGroupsWhereLatencyIsEven) {
  const Topology flat = numbered({.rails = 1, .leaves_per_rail = 1, .spines = 0});
  Cluster plain({.fabric = flat, .plan = no_file()});
  Cluster labelled(
      {.fabric = flat,
       .plan = no_file(),
       .labels = {{"gpu-01", "a"}, {"gpu-02", "a"}, {"gpu-03", "b:1"}, {"gpu-04", "b:1"}}});
  for (Cluster* it : {&plain, &labelled}) {
    it->network.hides_hops = true;
    it->run_for(15s);
  }
  EXPECT_THAT(switch_names(plain), ElementsAre("group-all"));
  EXPECT_THAT(switch_names(labelled), ElementsAre("group-a", "group-b/1"));
}

TEST(RentedCluster, LossAboveAGroupOfTwoIsNotPutOnBothOfItsNics) {
  for (const uint64_t seed : {4, 8}) {
    Cluster cluster(
        {.seed = seed,
         .fabric = numbered(),
         .plan = no_file(),
         .labels = {{"gpu-01", "a"}, {"gpu-02", "a"}, {"gpu-03", "b"}, {"gpu-04", "b"}}});
    for (uint32_t id = 4; id < 10; ++id) cluster.network.silent_switches.insert(DeviceId{id});
    cluster.run_for(90s);
    cluster.break_link("leaf-0:swp52", 0.3);
    cluster.run_for(2min);
    ASSERT_EQ(cluster.open().size(), 1U);
    EXPECT_THAT(cluster.open()[0].summary(), HasSubstr("provider's fabric"));
    cluster.heal();
    EXPECT_LT(cluster.run_until_resolved(4min), 4min);
  }
}

TEST(SheetWithNoAddresses, PollingTheLeavesGivesThemAll) {
  Cluster cluster({.fabric = numbered(), .plan = without_addresses(numbered())});
  survey_switches(cluster, "leaf", false, true);
  cluster.run_for(20s);
  EXPECT_EQ(cable_names(cluster.collector().topology()), cable_names(cluster.topology));
  cluster.break_link("leaf-1:swp50", 0.1);
  cluster.run_until_incident(30s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("packet_loss leaf-1:swp50->spine-0:swp4"));
}

TEST(SheetWithNoAddresses, SpinesThatTracesCannotTellApartAreNotGuessed) {
  Cluster cluster({.fabric = numbered(), .plan = without_addresses(numbered())});
  cluster.run_for(25s);
  EXPECT_THAT(cluster.collector().topology().displaced(), IsEmpty());
  cluster.break_link("leaf-1:swp50", 0.1);
  cluster.run_until_incident(30s);
  EXPECT_THAT(cluster.verdicts(),
              ElementsAre(MatchesRegex(fmt::format("packet_loss leaf-1:{}->switch-.*:{}",
                                                   address_at(cluster, "leaf-1:swp50"),
                                                   address_at(cluster, "spine-0:swp4")))));
}

TEST(SheetWithNoAddresses, ALoneSpineIsKnownByElimination) {
  const Topology fabric = numbered({.spines = 1, .cables = 1});
  Cluster cluster({.fabric = fabric, .plan = without_addresses(fabric)});
  cluster.run_for(15s);
  cluster.break_link("spine-0:swp3", 0.1);
  cluster.run_until_incident(30s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("packet_loss spine-0:swp3->leaf-2:swp49"));
}

TEST(SwappedCables, TracesFindTwoNicsInEachOthersPortsWithOrWithoutAddresses) {
  const Topology fabric = numbered({.hosts = 8});
  const Topology plan = with_swap(fabric, "gpu-02:eth0", "gpu-02:eth1");
  const Topology unpinned = with_cables(plan, [](wire::Topology::Cable& it) {
    if (it.a().device() < 8) it.mutable_a()->clear_address();
  });
  for (const Topology& file : {unpinned, without_addresses(plan)}) {
    Cluster cluster({.fabric = fabric, .plan = file});
    cluster.run_until_incident(60s);
    ASSERT_EQ(cluster.all().size(), 1U);
    EXPECT_EQ(cluster.all()[0].kind(), "miscabling");
    EXPECT_THAT(cluster.all()[0].advice(), HasSubstr("gpu-02:eth0"));
    EXPECT_THAT(cluster.all()[0].advice(), HasSubstr("gpu-02:eth1"));
  }
}

TEST(SwappedCables, TracesFindTwoTrunksByTheirSubnets) {
  const Topology fabric = numbered();
  wire::Topology file = fabric.to_message();
  file.mutable_cables(8)->mutable_b()->Swap(file.mutable_cables(10)->mutable_b());
  Cluster cluster({.fabric = fabric, .plan = must(Topology::from_message(file))});
  cluster.run_until_incident(60s);
  EXPECT_EQ(cable_names(cluster.collector().topology()), cable_names(fabric));
  ASSERT_EQ(cluster.all().size(), 1U);
  EXPECT_EQ(cluster.all()[0].kind(), "miscabling");
}

TEST(SwappedCables, SwitchesThatAnswerFromTheWrongPortAreNotTakenForThem) {
  for (const Topology& file : {numbered(), without_addresses(numbered())}) {
    Cluster cluster({.fabric = numbered(), .plan = file});
    cluster.network.answers_from_egress = true;
    cluster.run_for(40s);
    EXPECT_THAT(cluster.collector().topology().displaced(), IsEmpty());
    EXPECT_THAT(cluster.all(), IsEmpty());
  }
}

}  // namespace
}  // namespace fabricscope::testing
