#pragma once

#include <span>
#include <vector>

#include "analyzer/plan/way_search.h"
#include "common/fabric/tiers.h"

namespace fabricscope {

// Spreads crossings over a Clos tier by tier, by colouring the edges of a bipartite graph of
// senders and receivers with one colour for each uplink. On two tiers no link gets more than its
// switch's crossings over its uplinks, rounded up, which is the least possible.
//
// Crossings of like size are spread together. Only links that are open in `loads` are used, or all
// if it is null. Candidates are ignored. A crossing whose ends are not cabled alike gets an empty
// way.
std::vector<Way> colour_ways(const Topology& topology, const Tiers& tiers,
                             std::span<const Crossing> crossings, const LinkLoads* loads);

}  // namespace fabricscope
