#include "common/fabric/routes.h"

#include "common/fabric/link_cover.h"
#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class PathSets : public ::testing::Test {
 protected:
  // From gpu-01:eth0, under leaf-0, to gpu-03:eth0, under leaf-1. "" is a silent hop.
  PathSet paths(const std::vector<std::string>& answers) const {
    std::vector<TraceHop> hops;
    hops.reserve(answers.size());
    for (const std::string& port : answers)
      hops.push_back(port.empty() ? TraceHop() : port_named(topology, port));
    return routes.paths(port_named(topology, "gpu-01:eth0"), port_named(topology, "gpu-03:eth0"),
                        hops);
  }

  std::vector<std::string> senders(const PathSet& set) const {
    std::vector<std::string> ports;
    for (const LinkShare& entry : set.links)
      ports.push_back(topology.port_name(from_port(entry.link)));
    return ports;
  }

  Topology topology = make_topology();
  Routes routes{topology};
};

TEST_F(PathSets, WithoutATraceEveryShortestPathIsPossible) {
  const PathSet set = paths({});
  EXPECT_EQ(set.length(), 4U);
  EXPECT_EQ(set.links.size(), 10U);
  EXPECT_EQ(set.share(link_from(topology, "gpu-01:eth0")), 1);
  EXPECT_EQ(set.share(link_from(topology, "leaf-0:swp50")), 0.25);
  EXPECT_EQ(set.share(link_from(topology, "leaf-1:swp50")), 0);
}

TEST_F(PathSets, IngressAddressesTellParallelCablesApart) {
  const PathSet set = paths({"leaf-0:swp1", "spine-0:swp2", "leaf-1:swp49"});
  EXPECT_TRUE(set.exact());
  EXPECT_THAT(senders(set),
              ElementsAre("gpu-01:eth0", "leaf-0:swp50", "spine-0:swp3", "leaf-1:swp1"));
}

TEST_F(PathSets, ASilentHopIsNarrowedByTheNextAnswer) {
  const PathSet set = paths({"leaf-0:swp1", "", "leaf-1:swp52"});
  EXPECT_FALSE(set.exact());
  EXPECT_EQ(set.share(link_from(topology, "leaf-0:swp51")), 0.5);
  EXPECT_EQ(set.share(link_from(topology, "leaf-0:swp49")), 0);
  EXPECT_EQ(set.share(link_from(topology, "spine-1:swp4")), 1);
}

TEST_F(PathSets, AnAnswerFromAnotherPortNamesOnlyTheSwitch) {
  const PathSet set = paths({"leaf-0:swp1", "spine-0:swp8", "leaf-1:swp49"});
  EXPECT_EQ(set.share(link_from(topology, "leaf-0:swp49")), 0.5);
  EXPECT_EQ(set.share(link_from(topology, "leaf-0:swp50")), 0.5);
}

TEST_F(PathSets, ADetourIsFollowedAndAContradictionIsNot) {
  const PathSet detour = paths({"leaf-0:swp1", "spine-0:swp1", "leaf-2:swp49"});
  EXPECT_EQ(detour.length(), 6U);
  EXPECT_EQ(detour.share(link_from(topology, "spine-0:swp5")), 1);
  EXPECT_THAT(paths({"leaf-3:swp1", "", ""}).links, IsEmpty());
  EXPECT_THAT(paths({"leaf-0:swp1", "spine-0:swp1", "leaf-0:swp49"}).links, IsEmpty()) << "a loop";
}

TEST_F(PathSets, HostsDoNotForwardBetweenRails) {
  const Topology rails_only = make_topology({.leaves_per_rail = 1, .spines = 0});
  const Routes isolated(rails_only);
  const PortId from = port_named(rails_only, "gpu-01:eth0");
  EXPECT_EQ(isolated.switches_between(from, port_named(rails_only, "gpu-02:eth0")), 1U);
  EXPECT_EQ(isolated.switches_between(from, port_named(rails_only, "gpu-02:eth1")), std::nullopt);
}

TEST_F(PathSets, AFlowThatSeparatesTwoLinksIsNeeded) {
  const auto flow = [&](uint64_t id, const std::string& src, const std::string& dst) {
    return Flow::between(FlowId{id}, port_named(topology, src), port_named(topology, dst), 1, 1);
  };
  const LinkId out = link_from(topology, "gpu-01:eth0");
  LinkCover cover(topology.link_count());
  cover.add(flow(1, "gpu-01:eth0", "gpu-02:eth0"));
  cover.add(flow(2, "gpu-01:eth0", "gpu-02:eth0"));
  EXPECT_TRUE(cover.has_twin(out));
  cover.add(flow(3, "gpu-01:eth0", "gpu-03:eth0"));
  cover.add(flow(4, "gpu-04:eth0", "gpu-03:eth0"));
  EXPECT_FALSE(cover.has_twin(out));
  EXPECT_EQ(cover.legs(out), 3U);
  EXPECT_TRUE(cover.needs(flow(3, "gpu-01:eth0", "gpu-03:eth0"), 1));
  EXPECT_FALSE(cover.needs(flow(2, "gpu-01:eth0", "gpu-02:eth0"), 1));
  EXPECT_TRUE(cover.needs(flow(2, "gpu-01:eth0", "gpu-02:eth0"), 2));
}

}  // namespace
}  // namespace fabricscope::testing
