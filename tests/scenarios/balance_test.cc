// How groups of equal-cost links share flows and bytes.
#include "analyzer/api/balance.h"

#include "analyzer/cli/render_balance.h"
#include "analyzer/hashing/fair_share.h"
#include "analyzer/hashing/link_groups.h"
#include "tests/scenarios/counted_fabric.h"
#include "tests/support/cluster.h"

namespace fabricscope::sim {
namespace {

using ::testing::HasSubstr;

api::Balance balance_in(const analyzer::Evidence& evidence, const std::string& name = "") {
  return analyzer::describe_balance(evidence, {}, name).value();
}

TEST(EqualCostGroups, AgreeWithTheRoutesOfEveryShape) {
  for (const Shape shape : kShapes) {
    const Topology topology = build({shape, 256, 2});
    const Routes routes(topology);
    const analyzer::LinkGroups groups(topology);
    for (uint32_t id = 0; id < topology.devices().size(); ++id) {
      for (const analyzer::LinkGroup& group : groups.of(DeviceId{id})) {
        const DeviceId leaf = group.destinations.back();
        std::vector<LinkId> nearer;
        for (const PortId port : topology.device(DeviceId{id}).ports) {
          if (routes.distance(topology.owner(far_end(port)), leaf) + 1 ==
              routes.distance(DeviceId{id}, leaf))
            nearer.push_back(link_from(port));
        }
        ASSERT_EQ(group.links, nearer) << name_of(shape);
      }
    }
  }
}

TEST(EqualCostGroups, SplitWhereALinkFurtherOnIsOut) {
  const Topology topology = testing::make_topology({.spines = 3, .cables = 1});
  const std::vector out{opposite(testing::link_from(topology, "leaf-3:swp49"))};
  const analyzer::LinkGroups groups(topology, out);
  const auto of_leaf = groups.of(*topology.find_device("leaf-0"));
  ASSERT_EQ(of_leaf.size(), 2U);
  EXPECT_EQ(of_leaf[0].links.size(), 3U);
  EXPECT_EQ(of_leaf[1].links.size(), 2U);
  EXPECT_EQ(of_leaf[1].destinations, std::vector{*topology.find_device("leaf-3")});
  EXPECT_TRUE(groups.of(*topology.find_device("spine-0")).empty());
}

TEST(FairShare, RangesAreBinomialAndFlowsFollowFromTheSpread) {
  // Of 100 coins, 39 or fewer are heads 1.8% of the time, and 40 or fewer 2.8%.
  EXPECT_EQ(analyzer::chance_range(100, 0.5, 0.025).fewest, 40U);
  EXPECT_EQ(analyzer::chance_range(100, 0.5, 0.025).most, 60U);
  EXPECT_EQ(analyzer::chance_range(0, 0.5, 0.025).most, 0U);
  const std::vector halves{0.5, 0.5};
  EXPECT_NEAR(analyzer::equal_flows_for(std::vector{1.0, 0.0}, halves), 1, 1e-9);
  EXPECT_NEAR(analyzer::equal_flows_for(std::vector{0.55, 0.45}, halves), 100, 1e-6);
}

class BalanceOfFlows : public ::testing::Test {
 protected:
  api::BalancedGroup uplinks_after(Duration duration) {
    cluster.run_for(duration);
    return balance_in(cluster.evidence(), "leaf-0").groups().at(0);
  }
  testing::Cluster cluster{{.clos = {.hosts = 12, .rails = 1, .spines = 3, .cables = 1}}};
};

TEST_F(BalanceOfFlows, IsFairOnAFairHashAndAbsentCountersAreNotZero) {
  const auto group = uplinks_after(20s);
  EXPECT_EQ(group.flow_verdict(), "fair") << group.DebugString();
  EXPECT_EQ(group.byte_verdict(), "no_counters");
  EXPECT_FALSE(group.links(0).has_gbps());
}

TEST_F(BalanceOfFlows, IsUnevenWhereALinkIsNeverChosen) {
  cluster.network.drained = {testing::link_from(cluster.topology, "leaf-0:swp50")};
  EXPECT_THAT(uplinks_after(20s).flow_summary(), HasSubstr("than chance allows take swp50."));
  const auto all = balance_in(cluster.evidence());
  EXPECT_EQ(all.groups(0).switch_(), "leaf-0");
  EXPECT_EQ(all.flow_verdicts().at("uneven"), 1U);
}

TEST_F(BalanceOfFlows, IsNotUnevenForASilentSpine) {
  cluster.network.silent_switches = {*cluster.topology.find_device("spine-1")};
  // The far leaf's answer names the link from that spine.
  EXPECT_EQ(uplinks_after(20s).flow_verdict(), "fair");
}

TEST_F(BalanceOfFlows, IsNotUnevenWhereNoHopNamesALink) {
  cluster.network.silent_switches = {*cluster.topology.find_device("spine-1"),
                                     *cluster.topology.find_device("leaf-1")};
  const auto group = uplinks_after(30s);
  EXPECT_EQ(group.flow_verdict(), "unnamed") << group.DebugString();
  EXPECT_FALSE(group.links(1).has_flows());
}

TEST_F(BalanceOfFlows, IsNotJudgedUnderSpraying) {
  cluster.network.spraying = true;
  EXPECT_EQ(uplinks_after(25s).flow_verdict(), "sprayed");
}

TEST_F(BalanceOfFlows, RefusesWhatIsNoSwitchAndNamesItsIncident) {
  cluster.run_for(3s);
  api::Incident incident;
  incident.set_kind("hash_polarization");
  incident.add_suspects()->set_name("leaf-1");
  const auto ask = [&](const char* name) {
    return analyzer::describe_balance(cluster.evidence(), {incident}, name);
  };
  EXPECT_THAT(ask("laef-1").error().message, HasSubstr("no switch named 'laef-1'; "));
  EXPECT_EQ(ask("gpu-01").error().message,
            "gpu-01 is a host, not a switch; it is cabled to leaf-0");
  EXPECT_EQ(ask("leaf-1")->incidents_size(), 1);
  EXPECT_EQ(ask("leaf-0")->incidents_size(), 0);
}

TEST(BalanceOfFewFlows, IsNotEnoughEvidence) {
  testing::Cluster cluster({.clos = {.rails = 1, .spines = 8}});
  cluster.run_for(10s);
  const auto all = balance_in(cluster.evidence());
  EXPECT_FALSE(all.flow_verdicts().contains("uneven"));
  EXPECT_THAT(balance_in(cluster.evidence(), "leaf-0").groups(0).flow_summary(),
              HasSubstr("Not enough evidence"));
}

class BalanceOfBytes : public CountedFabric {
 protected:
  api::Balance shown(const std::string& name = "leaf-0") const {
    return balance_in(sim.engine().evidence(), name);
  }
};

TEST_F(BalanceOfBytes, IsSkewedByOneBusyLinkWithoutBlamingTheHash) {
  EXPECT_EQ(shown().groups(0).byte_verdict(), "even");
  sim.counters().set_load(link(uplink), 0.95);
  sim.run_for(130s);
  const auto group = shown("").groups().at(0);
  EXPECT_EQ(group.switch_(), "leaf-0");
  EXPECT_EQ(group.byte_verdict(), "skewed");
  EXPECT_GT(group.equal_flows(), 10);
  EXPECT_FALSE(shown("").flow_verdicts().contains("uneven"));
  const std::string text = cli::render_balance(shown(), sim.now());
  EXPECT_THAT(text, ::testing::ContainsRegex("leaf-0:swp9 +spine-0:swp1 +1[23]% +[0-9]+ "));
  EXPECT_THAT(text, HasSubstr("Bytes: The busiest link carries 1."));
  EXPECT_THAT(cli::render_balance(shown(""), sim.now()), HasSubstr("equal flows"));
}

TEST_F(BalanceOfBytes, AllowsForLinksThatAreDownOrSlower) {
  sim.inject({.kind = FaultKind::kDown, .at = sim.cable(uplink)});
  set_speed("leaf-0:swp10", 100);
  sim.run_for(70s);
  const auto group = shown().groups().at(0);
  EXPECT_EQ(group.links(0).state(), "down");
  EXPECT_FALSE(group.links(0).has_fair_share());
  EXPECT_NEAR(group.links(1).fair_share() * 4, group.links(2).fair_share(), 0.002);
  EXPECT_FALSE(shown("").flow_verdicts().contains("uneven")) << shown("").DebugString();
}

}  // namespace
}  // namespace fabricscope::sim
