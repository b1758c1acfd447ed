#pragma once

#include <span>
#include <vector>

#include "analyzer/plan/way_search.h"
#include "common/fabric/tiers.h"

namespace fabricscope {

// By device, a number shared by the switches that links join without leaving the tiers from
// `lowest` to `highest`. Tiers 1 to 2 of three give the pods, and 2 to 3 the planes of spines.
std::vector<uint32_t> islands_of(const Topology& topology, const Tiers& tiers, uint32_t lowest,
                                 uint32_t highest);

// A load that some crossed link must reach under any plan, since what leaves or enters a leaf or a
// pod has to share its links. `idle` is without the crossings' own bytes.
double least_peak_seconds(const Topology& topology, const Tiers& tiers, const LinkLoads& idle,
                          std::span<const Crossing> crossings, bool may_cross_avoided);

}  // namespace fabricscope
