#include "analyzer/page/atlas.h"

#include <algorithm>

#include "common/fabric/tiers.h"

namespace fabricscope::page {

Atlas::Atlas(const Topology& topology) : spots_(topology.devices().size()) {
  const Tiers tiers(topology);
  for (uint32_t id = 0; id < spots_.size(); ++id) {
    const Device& device = topology.devices()[id];
    const uint32_t tier = device.is_host ? 0 : std::clamp(tiers.of(DeviceId{id}), 1U, kHighestTier);
    spots_[id].tier = tier;
    if (tier >= tiers_.size()) tiers_.resize(tier + 1);
    tiers_[tier].push_back(DeviceId{id});
    folded_names_.push_back(fold_case(device.name));
  }
  number_parts(topology, kHighestTier, &Spot::plane);
  if (tiers_.size() > 3)
    number_parts(topology, static_cast<uint32_t>(tiers_.size() - 2), &Spot::pod);
  for (std::vector<DeviceId>& tier : tiers_)
    std::ranges::stable_sort(tier, {}, [&](DeviceId it) { return spot(it).block(); });
  for (uint32_t port = 0; port < topology.link_count(); port += 2) {
    const std::string_view label = topology.label(PortId{port});
    if (!label.empty()) labels_.emplace_back(fold_case(label), PortId{port});
  }
}

void Atlas::number_parts(const Topology& topology, uint32_t highest, uint32_t Spot::*part) {
  uint32_t parts = 0;
  std::vector<DeviceId> reached;
  const auto reach = [&](DeviceId device) {
    Spot& it = spots_[index(device)];
    if (it.tier == 0 || it.tier > highest || it.*part != kNone) return;
    it.*part = parts;
    reached.push_back(device);
  };
  for (uint32_t id = 0; id < spots_.size(); ++id) {
    reach(DeviceId{id});
    if (reached.empty()) continue;
    while (!reached.empty()) {
      const Device& device = topology.device(reached.back());
      reached.pop_back();
      for (const PortId port : device.ports) reach(topology.owner(far_end(port)));
    }
    ++parts;
  }
}

std::string fold_case(std::string_view text) {
  std::string folded(text);
  for (char& it : folded) {
    if (it >= 'A' && it <= 'Z') it = static_cast<char>(it - 'A' + 'a');
  }
  return folded;
}

const char* standing_of(const Device& device) {
  if (device.is_host) return "";
  if (device.is_stand_in()) return "stand_in";
  return device.standing == Standing::kTraced ? "traced" : "named";
}

}  // namespace fabricscope::page
