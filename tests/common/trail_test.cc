#include "common/fabric/trail.h"

#include <gmock/gmock.h>

#include "common/fabric/flow.h"
#include "tests/support/fabrics.h"

namespace fabricscope::testing {
namespace {

static_assert(sizeof(Leg) <= 48, "the largest fabric has four million");

TEST(Trails, KeepSilenceAndTracesOfAnyLength) {
  std::vector<TraceHop> hops;
  for (uint32_t hop = 0; hop < 32; ++hop) {
    const Trail shorter(hops, 0, Path(), PortId{1});
    hops.push_back(hop % 3 == 1 ? TraceHop() : PortId{hop * 500'009});
    const Trail trail(hops, 0, Path(), PortId{1});
    EXPECT_FALSE(shorter.hops() == hops);
    EXPECT_TRUE(trail.hops() == hops);
    EXPECT_EQ(trail.hops().unpack(), hops);
  }
}

TEST(Trails, GiveBackThePathOfEveryKindOfTrace) {
  const Topology topology = make_topology();
  const Routes routes(topology);
  const PortId from = port_named(topology, "gpu-01:eth0");
  const PortId to = port_named(topology, "gpu-03:eth0");
  int exact = 0;
  int impossible = 0;
  // The ports that it enters by, silence, another port of the spine, and a switch off the way.
  for (const std::string spine : {"spine-0:swp2", "", "spine-0:swp7", "leaf-3:swp1"}) {
    for (const uint32_t vague_hops : {0, 2}) {
      const std::vector<TraceHop> hops = {port_named(topology, "leaf-0:swp1"),
                                          spine.empty() ? TraceHop() : port_named(topology, spine),
                                          port_named(topology, "leaf-1:swp49")};
      const Path path = routes.path(from, to, hops, vague_hops);
      exact += path.exact() ? 1 : 0;
      impossible += path.empty() ? 1 : 0;
      Trail copy;
      {
        const Trail trail(hops, vague_hops, path, to);
        copy = trail;
      }
      EXPECT_EQ(copy.path(to), path) << spine;
      EXPECT_EQ(copy.hops().unpack(), hops);
      EXPECT_EQ(copy.vague_hops(), vague_hops);
    }
  }
  EXPECT_GT(exact, 0);
  EXPECT_GT(impossible, 0);
  EXPECT_LT(exact + impossible, 8);
  EXPECT_TRUE(Trail().path(to).empty());
}

}  // namespace
}  // namespace fabricscope::testing
