#include "collector/planning/flow_slab.h"

#include <algorithm>

namespace fabricscope::collector {

Planned& FlowSlab::add(Planned planned) {
  if (free_.empty()) {
    if (slots() % kPage == 0) pages_.push_back(std::make_unique<std::array<Planned, kPage>>());
    free_.push_back(slots());
    in_use_.push_back(false);
  }
  const uint32_t slot = planned.slot = free_.back();
  free_.pop_back();
  in_use_[slot] = true;
  at(slot) = std::move(planned);
  by_id_.insert(slot);
  return at(slot);
}

void FlowSlab::remove(const Planned& planned) {
  by_id_.erase(planned.slot);
  in_use_[planned.slot] = false;
  free_.push_back(planned.slot);
}

Planned* FlowSlab::find(FlowId id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &at(*found);
}

std::vector<const Planned*> FlowSlab::list(uint32_t first, uint32_t end) const {
  std::vector<const Planned*> flows;
  for (uint32_t slot = first; slot < std::min(end, slots()); ++slot) {
    if (in_use_[slot]) flows.push_back(&at(slot));
  }
  std::ranges::sort(flows, {}, [](const Planned* it) { return it->flow.id; });
  return flows;
}

}  // namespace fabricscope::collector
