// SRv6 loop probes, from real agents to the denylist and the incidents.
#include <fmt/format.h>

#include "analyzer/api/coverage.h"
#include "analyzer/api/status.h"
#include "analyzer/on_call/triage.h"
#include "analyzer/planes/denylist.h"
#include "analyzer/planes/plane_health.h"
#include "proto/fabric.pb.h"
#include "tests/designs/fabrics.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

constexpr const char* kUplink = "p0-leaf-1:up2<->p0-spine-2:swp1";
constexpr const char* kNicCable = "gpu-02:eth0p1<->p1-leaf-0:swp1";

// Two planes, each of two leaves with four NICs and four spines.
class Loops : public ::testing::Test {
 protected:
  explicit Loops(const PlaneShape& shape = {})
      : cluster({.probes = {.flows_per_nic = 0}, .fabric = make_planes(shape)}) {
    cluster.run_for(15s);
  }

  api::Denylist list() const { return analyzer::describe_denylist(cluster.evidence()); }
  // "dead NAME"
  std::vector<std::string> denied() const {
    std::vector<std::string> entries;
    for (const api::Denylist all = list(); const auto& it : all.entries())
      entries.push_back(it.cause() + " " + it.name());
    return entries;
  }
  Duration run_until_denied(size_t entries, Duration limit) {
    Duration taken{};
    for (; denied().size() != entries && taken < limit; taken += 1s) cluster.run_for(1s);
    return taken;
  }
  // Those that the list's patterns match must be the ones that it calls denied.
  std::vector<std::string> denied_paths(const std::string& src, const std::string& dst) const {
    api::Denylist all = list();
    must(analyzer::add_paths_between(cluster.evidence(), src, dst, all));
    std::vector<std::string> addresses;
    for (const api::Denylist::Path& path : all.paths()) {
      bool matches = false;
      for (const api::Denylist::Entry& entry : all.entries()) {
        matches |= entry.nic() == path.src();
        for (const api::Denylist::Pattern& it : entry.patterns()) {
          matches |= path.plane() == entry.plane() &&
                     path.address().find(fmt::format(":{}:", fmt::join(it.segments(), ":"))) !=
                         std::string::npos;
        }
      }
      EXPECT_EQ(matches, path.state() == "denied") << path.address();
      if (matches) addresses.push_back(fmt::format("{} {}", path.plane(), path.address()));
    }
    return addresses;
  }
  api::Planes planes() const { return analyzer::describe_planes(cluster.evidence(), {}, 64); }
  api::Status status() const {
    return analyzer::describe_status(cluster.evidence(), cluster.open(), std::nullopt);
  }
  void expect_only(const std::string& verdict, const std::string& severity) {
    ASSERT_THAT(cluster.verdicts(), ElementsAre(verdict));
    EXPECT_EQ(cluster.all()[0].severity(), severity);
  }
  void expect_quiet(Duration during) {
    for (; during > 0s; during -= 1s) {
      cluster.run_for(1s);
      ASSERT_THAT(denied(), IsEmpty());
    }
    EXPECT_THAT(cluster.verdicts(), IsEmpty());
  }

  Cluster cluster;
};

TEST_F(Loops, CoverEveryLinkWithNoResponder) {
  EXPECT_THAT(cluster.network.packets_from, IsEmpty());
  EXPECT_EQ(status().verdict(), "no_fault_found");
  EXPECT_EQ(status().links_covered(), 64U);
  EXPECT_EQ(status().nics_probing(), 16U);
  EXPECT_EQ(analyzer::describe_coverage(cluster.evidence()).links_covered(), 64U);
  ASSERT_EQ(planes().planes_size(), 2);
  EXPECT_EQ(planes().planes(1).state(), "healthy");
  EXPECT_EQ(planes().planes(1).capacity_left(), 1);
  EXPECT_THAT(planes().nics(), IsEmpty());
}

TEST_F(Loops, DenyADeadUplinkAtOnceAndClearItOnlyAfterCleanProbes) {
  const std::string version = list().version();
  cluster.break_link("p0-spine-2:swp1", 1);
  EXPECT_LE(run_until_denied(1, 10s), 2s);
  EXPECT_THAT(denied(), ElementsAre(std::string("dead ") + kUplink));
  EXPECT_NE(list().version(), version);
  EXPECT_THAT(denied_paths("gpu-01", "gpu-05"), ElementsAre("0 fcbb:bb00:1005:1003:1006:1::"));
  EXPECT_THAT(denied_paths("gpu-06", "gpu-01"), ElementsAre("0 fcbb:bb00:1006:1003:1005:1::"));
  EXPECT_THAT(denied_paths("gpu-05", "gpu-06"), IsEmpty());
  EXPECT_EQ(planes().planes(0).capacity_left(), 0.875);
  EXPECT_EQ(planes().planes(0).worst_leaf(), "p0-leaf-1");
  EXPECT_EQ(planes().planes(1).state(), "healthy");
  cluster.run_for(40s);
  expect_only(std::string("black_hole ") + kUplink, "info");

  // With no probes there is no proof.
  cluster.heal();
  for (int host = 5; host <= 8; ++host) cluster.stop_agent(fmt::format("gpu-0{}", host));
  cluster.run_for(3min);
  EXPECT_EQ(denied().size(), 1U);
  EXPECT_THAT(cluster.open(),
              ::testing::Contains(::testing::Property(&api::Incident::kind, "black_hole")));
  for (int host = 5; host <= 8; ++host) cluster.start_agent(fmt::format("gpu-0{}", host));
  EXPECT_THAT(run_until_denied(0, 1min), ::testing::AllOf(::testing::Ge(10s), ::testing::Le(30s)));
  EXPECT_EQ(list().version(), version);
  EXPECT_LT(cluster.run_until_resolved(1min), 1min);
}

TEST_F(Loops, NameALossyUplinkAndKeepItDeniedWhileItLoses) {
  cluster.break_link("p0-leaf-1:up2", 0.03);
  EXPECT_LT(run_until_denied(1, 2min), 1min);
  for (int second = 0; second < 180; ++second) {
    cluster.run_for(1s);
    ASSERT_THAT(denied(), ElementsAre(std::string("lossy ") + kUplink));
  }
  expect_only(std::string("packet_loss ") + kUplink, "info");
  cluster.heal();
  EXPECT_LT(run_until_denied(0, 2min), 1min);
}

TEST_F(Loops, PageForADeadNicCableAndBlameNoUplinkBehindIt) {
  cluster.break_link("gpu-02:eth0p1", 1);
  EXPECT_LE(run_until_denied(1, 10s), 2s);
  cluster.run_for(1min);
  EXPECT_THAT(denied(), ElementsAre(std::string("dead ") + kNicCable));
  expect_only(std::string("black_hole ") + kNicCable, "page");
  EXPECT_EQ(denied_paths("gpu-05", "gpu-02").size(), 4U);
  EXPECT_EQ(denied_paths("gpu-02", "gpu-05").size(), 4U);
  EXPECT_THAT(denied_paths("gpu-01", "gpu-06"), IsEmpty());
  ASSERT_EQ(planes().nics_size(), 1);
  EXPECT_EQ(planes().nics(0).host(), "gpu-02");
  EXPECT_EQ(planes().nics(0).capacity_left(), 0.5);
}

TEST_F(Loops, BlameNoUplinkBehindALossyNicCable) {
  cluster.break_link("p1-leaf-0:swp1", 0.05);
  cluster.run_for(5min);
  EXPECT_THAT(denied(), ElementsAre(std::string("lossy ") + kNicCable));
  expect_only(std::string("packet_loss ") + kNicCable, "ticket");
}

TEST_F(Loops, CallACableThatLosesHalfLossyUntilItLosesAll) {
  cluster.break_link("gpu-02:eth0p1", 0.5);
  cluster.run_for(30s);
  EXPECT_THAT(denied(), ElementsAre(std::string("lossy ") + kNicCable));
  EXPECT_THAT(cluster.verdicts(), ElementsAre(std::string("packet_loss ") + kNicCable));
  cluster.break_link("gpu-02:eth0p1", 1);
  cluster.run_for(30s);
  EXPECT_THAT(denied(), ElementsAre(std::string("dead ") + kNicCable));
}

TEST_F(Loops, FindACableThatDropsOnlyLargePackets) {
  cluster.network.losses[link_from(cluster.topology, "p0-leaf-1:up2")] = [](const auto& packet) {
    return packet.size > 2000 ? 1 : 0;
  };
  EXPECT_LT(run_until_denied(1, 1min), 10s);
  EXPECT_THAT(denied(), ElementsAre(std::string("lossy ") + kUplink));
}

TEST_F(Loops, NameASpineThatDoesNotForwardAsOneFault) {
  cluster.break_switch("p1-spine-3", 1);
  cluster.run_for(30s);
  EXPECT_THAT(denied(), ElementsAre("dead p1-spine-3"));
  expect_only("black_hole p1-spine-3", "ticket");
  EXPECT_THAT(denied_paths("gpu-01", "gpu-05"), ElementsAre("1 fcbb:bb00:1005:1004:1006:1::"));
  EXPECT_EQ(planes().planes(1).capacity_left(), 0.75);
  cluster.heal();
  EXPECT_LT(cluster.run_until_resolved(2min), 1min);
  cluster.run_for(30s);
  EXPECT_THAT(denied(), IsEmpty());
  EXPECT_EQ(cluster.verdicts().size(), 1U);
}

TEST_F(Loops, NameADeadLeafAndPage) {
  cluster.break_switch("p0-leaf-0", 1);
  cluster.run_for(30s);
  EXPECT_THAT(denied(), ElementsAre("dead p0-leaf-0"));
  expect_only("black_hole p0-leaf-0", "page");
  EXPECT_EQ(planes().planes(0).capacity_left(), 0.5);
}

TEST_F(Loops, PageOnceALeafHasLostMostOfItsUplinks) {
  for (const char* port : {"p0-leaf-1:up0", "p0-leaf-1:up1", "p0-leaf-1:up2"})
    cluster.break_link(port, 1);
  cluster.run_for(30s);
  ASSERT_EQ(cluster.open().size(), 3U);
  EXPECT_EQ(cluster.open()[0].severity(), "page");
  EXPECT_THAT(cluster.open()[0].impact().reason(), HasSubstr("p0-leaf-1 has 25%"));
}

TEST_F(Loops, KeepADenialThroughRestartsAndAChangeOfTopology) {
  cluster.break_link("p0-leaf-1:up2", 1);
  cluster.run_for(20s);
  cluster.restart_analyzer();
  cluster.start_collector();
  Topology larger = cluster.topology;
  larger.add_device("gpu-99", true);
  cluster.change_topology(std::move(larger));
  for (int second = 0; second < 60; ++second) {
    cluster.run_for(1s);
    ASSERT_THAT(denied(), ElementsAre(std::string("dead ") + kUplink));
  }
  expect_only(std::string("black_hole ") + kUplink, "info");
  cluster.heal();
  EXPECT_LT(run_until_denied(0, 1min), 40s);
}

TEST_F(Loops, DenyNoSwitchForTwoDeadCablesWhileTheRestAreUnheardOf) {
  for (const char* port : {"gpu-01:eth0p0", "gpu-02:eth0p0"}) cluster.break_link(port, 1);
  cluster.run_for(20s);
  for (const char* host : {"gpu-03", "gpu-04"}) cluster.stop_agent(host);
  cluster.run_for(1min);
  EXPECT_THAT(denied(), ElementsAre(HasSubstr("gpu-01:eth0p0<->"), HasSubstr("gpu-02:eth0p0<->")));
}

TEST_F(Loops, ClearNoUplinkByTheCleanReportsOfNicsThatLoseProbesThemselves) {
  cluster.break_link("p0-leaf-1:up2", 0.03);
  run_until_denied(1, 2min);
  for (const char* port : {"gpu-05:eth0p0", "gpu-07:eth0p0"}) cluster.break_link(port, 0.02);
  cluster.run_for(15min);
  EXPECT_THAT(denied(), ::testing::Contains(HasSubstr(kUplink)));
}

TEST_F(Loops, ClearNothingWhileTheirQueuesOverflow) {
  cluster.break_link("p0-leaf-1:up2", 1);
  run_until_denied(1, 10s);
  cluster.heal();
  cluster.segments.queue_depth = 2;
  cluster.run_for(2min);
  EXPECT_EQ(denied().size(), 1U);
  EXPECT_THAT(status().warnings(), ::testing::Contains(HasSubstr("queue overflows")));
}

TEST_F(Loops, StayQuietOnBackgroundLossAndOnABlink) {
  cluster.network.background = 1e-4;
  cluster.break_link("p0-leaf-1:up2", 1);
  cluster.run_for(200ms);
  cluster.heal();
  expect_quiet(5min);
}

TEST_F(Loops, StayQuietWhenHostsStallRestartOrOverflow) {
  cluster.freeze_agent("gpu-01", true);
  expect_quiet(3s);
  cluster.freeze_agent("gpu-01", false);
  cluster.start_agent("gpu-02");
  expect_quiet(10s);
  cluster.segments.queue_depth = 1;
  expect_quiet(30s);
}

TEST_F(Loops, MoveToOtherNicsWhenTheirsAreGone) {
  for (const char* host : {"gpu-05", "gpu-06", "gpu-07"}) cluster.stop_agent(host);
  cluster.run_for(50s);
  EXPECT_EQ(planes().planes(0).uplinks().unprobed(), 0U);
  EXPECT_EQ(planes().planes(0).nic_links().unprobed(), 3U);
  cluster.break_link("p0-leaf-1:up2", 1);
  EXPECT_LE(run_until_denied(1, 10s), 3s);
}

TEST_F(Loops, SayWhyANicSendsNoneAndAccuseNothing) {
  cluster.segments.homeless_nics = {port_named(cluster.topology, "gpu-03:eth0p0")};
  cluster.start_agent("gpu-03");
  expect_quiet(50s);
  EXPECT_THAT(status().warnings(),
              ::testing::Contains(HasSubstr("from gpu-03:eth0p0: cannot bind")));
  ASSERT_EQ(planes().nics_size(), 1);
  EXPECT_EQ(planes().nics(0).ports(0).state(), "unknown");
}

TEST_F(Loops, PointToTheSegmentsWhereTheSwitchesHaveOthers) {
  wire::Topology wrong = cluster.topology.to_message();
  for (wire::Topology::Device& it : *wrong.mutable_devices()) {
    if (it.name() == "p0-spine-1") it.set_segment(0x777);
  }
  cluster.change_topology(must(Topology::from_message(wrong)));
  cluster.run_for(20s);
  ASSERT_THAT(cluster.verdicts(), ElementsAre("black_hole p0-spine-1"));
  EXPECT_THAT(cluster.all()[0].DebugString(), HasSubstr("have the segments"));
}

TEST_F(Loops, LetTriageClearHostsOrImplicateTheNetwork) {
  const Scratch scratch;
  analyzer::WatchLog log = must(analyzer::WatchLog::open(scratch.path() / "watch.db", 24h));
  cluster.engine().after_each_tick([&] { log.look(cluster.engine()); });
  const auto triage_after = [&](Duration wait, std::vector<std::string> hosts) {
    cluster.run_for(wait);
    return must(analyzer::triage(cluster.engine(), log,
                                 {.hosts = std::move(hosts),
                                  .period = {cluster.now() - 2min, cluster.now()},
                                  .incidents = cluster.all()}));
  };
  const api::Triage healthy = triage_after(3min, {"gpu-01", "gpu-05"});
  EXPECT_EQ(healthy.network(), "cleared") << healthy.DebugString();
  EXPECT_NEAR(healthy.faintest_loss(), 0.027, 0.001);
  EXPECT_THAT(healthy.evidence(), ::testing::Contains(HasSubstr("20 of the 20 cables")));

  cluster.break_link("p0-leaf-1:up2", 1);
  cluster.break_link("gpu-02:eth0p1", 1);
  cluster.segments.homeless_nics = {port_named(cluster.topology, "gpu-06:eth0p0")};
  cluster.start_agent("gpu-06");
  EXPECT_EQ(triage_after(1min, {"gpu-02", "gpu-05"}).network(), "implicated");
  EXPECT_EQ(triage_after(0s, {"gpu-01", "gpu-05"}).network(), "cleared");
  EXPECT_EQ(triage_after(0s, {"gpu-01", "gpu-06"}).network(), "unknown");
}

class ParallelLoops : public Loops {
 protected:
  ParallelLoops() : Loops({.spines = 2, .cables = 2}) {}
};

TEST_F(ParallelLoops, TellTwoCablesBetweenTheSameSwitchesApart) {
  cluster.break_link("p0-leaf-0:up3", 1);
  cluster.run_for(20s);
  EXPECT_THAT(denied(), ElementsAre("dead p0-leaf-0:up3<->p0-spine-1:swp1"));
  EXPECT_EQ(denied_paths("gpu-01", "gpu-05").size(), 2U);
  EXPECT_EQ(denied_paths("gpu-05", "gpu-01").size(), 2U);
  cluster.break_link("p0-leaf-0:up2", 1);
  cluster.run_for(20s);
  EXPECT_THAT(denied(), UnorderedElementsAre(HasSubstr(":up2<->"), HasSubstr(":up3<->")));
}

// No trace names a link here, so the flows alone could only narrow it to a set.
TEST(LoopsBesideFlows, MakeOneIncidentOfAnUplinkAndNameIt) {
  for (const double loss : {1.0, 0.03}) {
    Cluster cluster({.fabric = make_planes()});
    cluster.run_for(40s);
    cluster.break_link("p0-leaf-1:up2", loss);
    cluster.break_link("p0-spine-2:swp1", loss);
    cluster.run_for(2min);
    ASSERT_THAT(cluster.verdicts(), ElementsAre(HasSubstr(kUplink)));
    EXPECT_EQ(cluster.all()[0].severity(), "info");
    cluster.heal();
    EXPECT_LT(cluster.run_until_resolved(3min), 3min);
    cluster.run_for(1min);
    EXPECT_EQ(cluster.verdicts().size(), 1U);
  }
}

}  // namespace
}  // namespace fabricscope::testing
