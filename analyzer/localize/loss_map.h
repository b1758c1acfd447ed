#pragma once

#include <span>
#include <vector>

#include "analyzer/localize/component.h"
#include "analyzer/localize/observations.h"

namespace fabricscope::analyzer {

struct LossyLeg {
  LegId leg;
  uint32_t lost = 0;
};

// A link, a switch or a host that many losses are certain to have met.
struct LossPlace {
  Component component;
  uint64_t lost = 0;
  std::vector<LossyLeg> lossy;
};

// Links first, and the most lost first among each.
void sort_places(std::vector<LossPlace>& places);
// Those with at least `fewest` losses, in that order.
std::vector<LossPlace> map_losses(const LegTable& legs, std::span<const LossyLeg> lossy,
                                  uint32_t fewest);

}  // namespace fabricscope::analyzer
