#pragma once

#include "analyzer/circuits/demand.h"

namespace fabricscope::circuits {

// Demand in links that need not be whole, by the two leaves, the lower first.
using Traffic = std::map<std::pair<uint32_t, uint32_t>, double>;

Traffic traffic_of(const Demand& demand);
// Rounds up where the leaves have uplinks to spare, first those that would get nothing.
Demand in_whole_links(const PodShape& shape, const Traffic& traffic);

// A load that a leaf has on its links to some spine, however its flows are hashed or steered.
struct ForcedLoad {
  uint32_t leaf = 0;
  double load = 0;
  double even_load = 0;          // were its demand spread evenly over all spines
  std::vector<uint32_t> spines;  // one of which has that load
  std::vector<uint32_t> pods;    // whose traffic must go through those
};

// One for each leaf with demand. A circuit takes a link's worth, or where two pods have too few, an
// equal part of their demand.
std::vector<ForcedLoad> forced_loads(const PodShape& shape, const Traffic& traffic,
                                     const Wiring& wiring);

}  // namespace fabricscope::circuits
