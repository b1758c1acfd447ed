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

// The links and devices that many losses are certain to have met. Its cost goes with the number of
// lossy legs. It keeps its memory from one use to the next.
class LossMap {
 public:
  struct Place {
    Component component;  // a link, a switch or a host
    uint64_t lost = 0;
    std::vector<uint32_t> lossy;  // positions in the legs given
  };

  // Links first, and the most lost first among each. A place has at least `fewest` losses.
  std::vector<Place> places(const LegTable& legs, std::span<const LossyLeg> lossy, uint32_t fewest);

 private:
  std::vector<uint32_t> counts_;  // links, then devices; all zero between uses
};

}  // namespace fabricscope::analyzer
