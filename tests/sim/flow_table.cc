#include "tests/sim/flow_table.h"

#include <algorithm>

namespace fabricscope::sim {

std::optional<uint32_t> FlowTable::find(uint64_t id) const {
  const auto found = slots_by_id_.find(id);
  return found == slots_by_id_.end() ? std::nullopt : std::optional(found->second);
}

uint32_t FlowTable::add(uint64_t id) {
  if (vacant_.empty()) {
    vacant_.push_back(slots());
    flows_.emplace_back();
  }
  const uint32_t slot = vacant_.back();
  vacant_.pop_back();
  flows_[slot].id = id;
  slots_by_id_.emplace(id, slot);
  return slot;
}

void FlowTable::set_route(uint32_t slot, size_t leg, const Route& route) {
  Route& current = flows_[slot].routes[leg];
  for (const LinkId link : current) {
    std::vector<uint32_t>& slots = crossing_[index(link)];
    *std::find(slots.begin(), slots.end(), slot) = slots.back();
    slots.pop_back();
  }
  current = route;
  for (const LinkId link : current) crossing_[index(link)].push_back(slot);
}

void FlowTable::remove(uint32_t slot) {
  for (const size_t leg : {0, 1}) set_route(slot, leg, {});
  slots_by_id_.erase(flows_[slot].id);
  flows_[slot] = {.watched = flows_[slot].watched};
  vacant_.push_back(slot);
}

}  // namespace fabricscope::sim
