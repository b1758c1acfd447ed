// Faults that must be named, from the first probe to the resolved incident.
#include "analyzer/api/status.h"
#include "common/base/timestamp.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

constexpr const char* kLossyUplink = "packet_loss leaf-0:swp50->spine-0:swp2";

class Faults : public ::testing::Test {
 protected:
  explicit Faults(const ClusterOptions& options = {}) : cluster(options) { cluster.run_for(25s); }

  api::Incident incident() const { return cluster.all().at(0); }

  Cluster cluster;
};

TEST_F(Faults, OneOfTwoParallelCablesIsNamedAndResolves) {
  const Time broken_at = cluster.now();
  cluster.break_link("leaf-0:swp50", 0.05);
  EXPECT_LT(cluster.run_until_incident(30s), 20s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre(kLossyUplink));
  EXPECT_GT(incident().suspects(0).confidence(), 0.9);
  EXPECT_NEAR(to_seconds(from_timestamp(incident().opened_at()) - broken_at), 0, 3);
  EXPECT_EQ(incident().ruled_out(0).name(), "spine-0:swp2->leaf-0:swp50");
  EXPECT_EQ(incident().ruled_out(1).name(), "leaf-0:swp49->spine-0:swp1");

  cluster.run_for(90s);
  EXPECT_NEAR(incident().loss_ratio(), 0.05, 0.015);
  EXPECT_NEAR(to_seconds(from_timestamp(incident().opened_at()) - broken_at), 0, 3);

  cluster.heal();
  const Duration took = cluster.run_until_resolved(180s);
  EXPECT_GT(took, 50s);
  EXPECT_LT(took, 90s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre(kLossyUplink));
}

TEST_F(Faults, BlackHoleOutOfAHost) {
  cluster.break_link("gpu-01:eth0", 1);
  EXPECT_LT(cluster.run_until_incident(30s), 20s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("black_hole gpu-01:eth0->leaf-0:swp1"));
  cluster.run_for(70s);
  cluster.heal();
  EXPECT_LT(cluster.run_until_resolved(180s), 90s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("black_hole gpu-01:eth0->leaf-0:swp1"));
}

TEST_F(Faults, BlackHoleKeepsItsDirectionWhenTheOtherFollows) {
  cluster.break_link("leaf-0:swp1", 1);
  EXPECT_LT(cluster.run_until_incident(30s), 20s);
  cluster.break_link("gpu-01:eth0", 1);
  cluster.run_for(80s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("black_hole leaf-0:swp1->gpu-01:eth0"));
  EXPECT_EQ(incident().evidence().rbegin()->type(), "direction");
}

TEST_F(Faults, BlackHoleOnAnUplinkOutlastsRetracingAndRotation) {
  cluster.break_link("spine-1:swp3", 1);
  cluster.run_for(140s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("black_hole spine-1:swp3->leaf-1:swp51"));
  EXPECT_LT(cluster.now() - from_timestamp(incident().last_seen_at()), 15s);
}

TEST_F(Faults, BothWaysOfAHostCableIsTheCableOrElseTheNic) {
  cluster.break_link("gpu-02:eth1", 1);
  cluster.break_link("leaf-2:swp2", 1);
  cluster.run_for(30s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("black_hole gpu-02:eth1<->leaf-2:swp2"));
  ASSERT_EQ(incident().suspects_size(), 2);
  EXPECT_EQ(incident().suspects(1).type(), "nic");
  EXPECT_EQ(incident().suspects(1).name(), "gpu-02:eth1");
}

TEST_F(Faults, ACableThatLosesDifferentlyEachWayIsOneIncident) {
  cluster.break_link("leaf-0:swp50", 0.3);
  cluster.break_link("spine-0:swp2", 0.04);
  cluster.run_for(40s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("packet_loss leaf-0:swp50<->spine-0:swp2"));
}

TEST_F(Faults, ALossySwitchIsNotItsLinks) {
  cluster.break_switch("spine-1", 0.05);
  cluster.run_for(40s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("packet_loss spine-1"));
  EXPECT_EQ(incident().suspects(0).type(), "switch");
}

TEST_F(Faults, ADeadLeafIsOneIncident) {
  cluster.break_switch("leaf-3", 1);
  EXPECT_LT(cluster.run_until_incident(30s), 20s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("black_hole leaf-3"));
  cluster.heal();
  EXPECT_LT(cluster.run_until_resolved(180s), 90s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("black_hole leaf-3"));
}

TEST_F(Faults, ALinkIncidentGrowsIntoItsSwitchs) {
  cluster.break_link("leaf-0:swp50", 0.05);
  cluster.run_until_incident(30s);
  const std::string id = incident().id();
  cluster.break_switch("spine-0", 1);
  cluster.run_for(60s);
  ASSERT_EQ(cluster.open().size(), 1U);
  EXPECT_EQ(cluster.open()[0].suspects(0).name(), "spine-0");
  EXPECT_EQ(cluster.open()[0].id(), id);
}

TEST_F(Faults, LossIntoEveryNicOfAHostIsTheHost) {
  cluster.break_link("leaf-0:swp1", 1);
  cluster.break_link("leaf-2:swp1", 1);
  cluster.run_for(30s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("black_hole gpu-01"));
  EXPECT_THAT(incident().advice(), HasSubstr("Packets to every NIC"));
}

TEST_F(Faults, ANicThatRefusesToSendIsTheNic) {
  cluster.network.refusing_nics[port_named(cluster.topology, "gpu-03:eth0")] = {
      agent::SendOutcome::kRefused, "Network is unreachable"};
  cluster.run_for(30s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("black_hole gpu-03:eth0"));
  EXPECT_EQ(incident().suspects(0).type(), "nic");
  EXPECT_THAT(incident().evidence(0).text(), HasSubstr("Network is unreachable"));
  cluster.network.refusing_nics.clear();
  EXPECT_LT(cluster.run_until_resolved(180s), 90s);
}

TEST_F(Faults, ANicThatCannotResolveItsGatewayIsMoreLikelyTheCable) {
  cluster.network.refusing_nics[port_named(cluster.topology, "gpu-03:eth0")] = {
      agent::SendOutcome::kUnresolved, "timed out"};
  cluster.run_for(30s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("black_hole gpu-03:eth0<->leaf-1:swp1"));
  EXPECT_EQ(incident().suspects(1).name(), "gpu-03:eth0");
}

TEST_F(Faults, ABlackHoleAfterReroutingIsNotPinnedOnTheOldPath) {
  cluster.network.drained.insert(link_from(cluster.topology, "leaf-0:swp49"));
  cluster.run_for(10s);
  cluster.break_link("leaf-0:swp50", 1);
  cluster.run_until_incident(40s);
  for (int look = 0; look < 2; ++look, cluster.run_for(40s)) {
    ASSERT_EQ(cluster.all().size(), 1U);
    // No flow gets through either, so the probes cannot tell the drained link from the dead one.
    const api::Incident found = incident();
    ASSERT_GE(found.suspects_size(), 2);
    EXPECT_THAT((std::vector{found.suspects(0).name(), found.suspects(1).name()}),
                UnorderedElementsAre("leaf-0:swp49->spine-0:swp1", "leaf-0:swp50->spine-0:swp2"));
    EXPECT_NEAR(found.suspects(0).confidence(), 0.5, 0.05);
  }
  // When ARP takes the other direction too, that settles which cable it is.
  cluster.break_link("spine-0:swp2", 1);
  cluster.run_for(70s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("black_hole leaf-0:swp50<->spine-0:swp2"));
}

TEST_F(Faults, ADrainedLinkStaysOpenUntilItCarriesProbesAgain) {
  cluster.break_link("leaf-0:swp50", 0.1);
  cluster.run_for(20s);
  cluster.network.drained.insert(link_from(cluster.topology, "leaf-0:swp50"));
  cluster.run_for(120s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre(kLossyUplink));
  EXPECT_EQ(incident().state(), "open");
  EXPECT_EQ(incident().evidence().rbegin()->type(), "recovery");
  cluster.heal();
  cluster.network.drained.clear();
  EXPECT_LT(cluster.run_until_resolved(240s), 240s);
}

TEST(FaultsWithEgressAnswers, TheHealthyTwinIsNotAccusedAlone) {
  Cluster cluster;
  cluster.network.answers_from_egress = true;
  cluster.run_for(25s);
  cluster.break_link("leaf-0:swp52", 0.05);
  cluster.run_for(60s);
  ASSERT_EQ(cluster.all().size(), 1U);
  const api::Incident found = cluster.all()[0];
  ASSERT_GE(found.suspects_size(), 2);
  EXPECT_THAT((std::vector{found.suspects(0).name(), found.suspects(1).name()}),
              UnorderedElementsAre("leaf-0:swp51->spine-1:swp1", "leaf-0:swp52->spine-1:swp2"));
  const api::Status status = analyzer::describe_status(cluster.evidence(), {}, {});
  EXPECT_THAT(status.warnings(),
              ::testing::Contains(HasSubstr("not answered from the ingress port")));
}

TEST_F(Faults, AFaintFaultShowsBesideABlackHole) {
  cluster.break_link("leaf-0:swp50", 0.05);
  cluster.run_for(20s);
  cluster.break_link("gpu-04:eth1", 1);
  cluster.run_for(80s);
  EXPECT_THAT(cluster.verdicts(),
              UnorderedElementsAre(kLossyUplink, "black_hole gpu-04:eth1->leaf-3:swp2"));
}

TEST_F(Faults, AFaultStandsOutFromBackgroundLoss) {
  cluster.network.background = 5e-4;
  cluster.run_for(30s);
  cluster.break_link("leaf-0:swp50", 0.05);
  EXPECT_LT(cluster.run_until_incident(30s), 30s);
  cluster.heal();
  EXPECT_LT(cluster.run_until_resolved(180s), 180s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre(kLossyUplink));
}

TEST_F(Faults, LossIsCountedBySize) {
  cluster.network.losses[link_from(cluster.topology, "leaf-0:swp50")] =
      [](const Network::Packet& packet) { return packet.size > 1024 ? 0.5 : 0; };
  cluster.run_for(30s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre(kLossyUplink));
  std::vector<bool> lossy_by_size;
  const api::Incident found = incident();
  for (const api::Evidence& evidence : found.evidence()) {
    if (evidence.type() == "size") lossy_by_size.push_back(evidence.lost() > 0);
  }
  EXPECT_THAT(lossy_by_size, ElementsAre(false, false, true));
}

TEST_F(Faults, AFaultThatChangesOrReturnsStaysOneIncident) {
  cluster.break_link("leaf-0:swp50", 1);
  cluster.run_for(30s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("black_hole leaf-0:swp50->spine-0:swp2"));
  cluster.break_link("leaf-0:swp50", 0.05);
  cluster.run_for(80s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre(kLossyUplink));
  cluster.heal();
  cluster.run_for(40s);
  cluster.break_link("leaf-0:swp50", 0.05);
  cluster.run_for(40s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre(kLossyUplink));
  EXPECT_EQ(incident().state(), "open");
}

TEST_F(Faults, MissingEvidenceResolvesNothing) {
  cluster.break_link("gpu-01:eth0", 0.1);
  cluster.run_for(20s);
  cluster.kill_agent("gpu-01");
  cluster.heal();
  cluster.run_for(150s);
  EXPECT_EQ(cluster.open().size(), 2U);
  cluster.start_agent("gpu-01");
  EXPECT_LT(cluster.run_until_resolved(120s), 120s);
  EXPECT_THAT(cluster.verdicts(),
              UnorderedElementsAre("packet_loss gpu-01:eth0->leaf-0:swp1", "agent_silent gpu-01"));
}

TEST_F(Faults, RestartsChangeNothingThatAReplayWouldFind) {
  cluster.break_link("leaf-0:swp50", 0.05);
  for (int restart = 0; restart < 6; ++restart) {
    cluster.run_for(3s);
    cluster.restart_analyzer();
  }
  cluster.kill_collector();
  cluster.run_for(8s);
  cluster.start_collector();
  cluster.run_for(15s);
  cluster.heal();
  cluster.run_for(40s);
  cluster.restart_analyzer();
  cluster.run_until_resolved(180s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre(kLossyUplink));

  analyzer::Engine replay;
  replay.apply(cluster.log());
  const auto replayed = replay.take_resolved();
  ASSERT_EQ(replayed.size(), 1U);
  EXPECT_EQ(replayed[0].DebugString(), incident().DebugString());
}

TEST_F(Faults, ASilentAgentIsToldFromOneThatIsCutOff) {
  cluster.kill_agent("gpu-01");
  cluster.cut_off_agent("gpu-02", true);
  cluster.stop_agent("gpu-03");
  cluster.run_for(100s);
  std::vector<std::string> summaries;
  for (const api::Incident& open : cluster.open()) summaries.push_back(open.summary());
  EXPECT_THAT(summaries,
              UnorderedElementsAre("The agent on gpu-01 has stopped reporting",
                                   "The agent on gpu-02 answers probes but does not report",
                                   "The agent on gpu-03 was stopped and has not come back"));
  cluster.start_agent("gpu-01");
  cluster.cut_off_agent("gpu-02", false);
  cluster.start_agent("gpu-03");
  EXPECT_LT(cluster.run_until_resolved(60s), 30s);
  cluster.run_for(30s);
  EXPECT_EQ(cluster.all().size(), 3U);
}

class FaultsWithoutAddresses : public Faults {
 protected:
  FaultsWithoutAddresses() : Faults({.clos = {.switch_addresses = false}}) {}
};

TEST_F(FaultsWithoutAddresses, LinksThatCannotBeToldApartAreListedTogether) {
  cluster.break_link("leaf-0:swp50", 0.2);
  cluster.run_for(40s);
  ASSERT_EQ(cluster.all().size(), 1U);
  std::vector<std::string> names;
  const api::Incident found = incident();
  for (const api::Suspect& suspect : found.suspects()) {
    names.push_back(suspect.name());
    EXPECT_LT(suspect.confidence(), 0.3);
  }
  EXPECT_THAT(
      names, ::testing::IsSupersetOf({"leaf-0:swp49->spine-0:swp1", "leaf-0:swp50->spine-0:swp2",
                                      "leaf-0:swp51->spine-1:swp1", "leaf-0:swp52->spine-1:swp2"}));
  EXPECT_THAT(found.advice(), HasSubstr("cannot tell these suspects apart"));
}

class FaultsWithoutSourcePorts : public Faults {
 protected:
  FaultsWithoutSourcePorts() : Faults({.rule = wire::SourcePorts::RULE_UNKNOWN}) {}
};

TEST_F(FaultsWithoutSourcePorts, AHostLinkIsStillNamed) {
  cluster.break_link("leaf-1:swp2", 0.05);
  cluster.run_for(30s);
  EXPECT_THAT(cluster.verdicts(), ElementsAre("packet_loss leaf-1:swp2->gpu-04:eth0"));
}

}  // namespace
}  // namespace fabricscope::testing
