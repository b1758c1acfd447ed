#include "analyzer/hashing/choice_map.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/base/text.h"
#include "common/fabric/tiers.h"

namespace fabricscope::analyzer {
namespace {

// Bounds the work of one tick. Wide switches have legs enough without more company.
constexpr size_t kSwitchesPerPool = 8;

// For each device, the first that serves the same switches below. A leaf is its own.
std::vector<DeviceId> eldest_siblings(const Topology& topology, const Tiers& tiers) {
  std::map<std::set<DeviceId>, DeviceId> by_served;
  std::vector<DeviceId> eldest;
  for (uint32_t id = 0; id < topology.devices().size(); ++id) {
    const DeviceId device = eldest.emplace_back(DeviceId{id});
    if (tiers.of(device) < 2) continue;
    std::set<DeviceId> served;
    for (const PortId port : topology.device(device).ports) {
      const DeviceId next = topology.owner(far_end(port));
      if (tiers.of(next) < tiers.of(device)) served.insert(next);
    }
    eldest.back() = by_served.try_emplace(std::move(served), device).first->second;
  }
  return eldest;
}

void add_choices_at(const Topology& topology, const Tiers& tiers,
                    const std::vector<DeviceId>& eldest, DeviceId device,
                    std::vector<ChoiceMap::Choice>& choices) {
  // The links up go under the switch's own id.
  std::map<DeviceId, std::vector<LinkId>> groups;
  for (const PortId port : topology.device(device).ports) {
    const DeviceId next = topology.owner(far_end(port));
    if (tiers.of(next) == 0 || next == device || topology.device(next).is_stand_in()) continue;
    const DeviceId towards = tiers.of(next) == tiers.of(device) ? next : eldest[index(next)];
    groups[tiers.of(next) > tiers.of(device) ? device : towards].push_back(link_from(port));
  }
  for (auto& [towards, links] : groups) {
    if (links.size() < 2) continue;
    const DeviceId first = topology.to_device(links.front());
    const bool has_one_neighbour = std::all_of(
        links.begin(), links.end(), [&](LinkId it) { return topology.to_device(it) == first; });
    choices.push_back(
        {device, std::move(links), tiers.of(device), towards == device, has_one_neighbour});
  }
}

}  // namespace

ChoiceMap::ChoiceMap(const Topology& topology) : numbers_(topology.link_count(), kNoChoice) {
  const Tiers tiers(topology);
  const std::vector<DeviceId> eldest = eldest_siblings(topology, tiers);
  for (uint32_t id = 0; id < topology.devices().size(); ++id) {
    if (tiers.of(DeviceId{id}) > 0 && !topology.device(DeviceId{id}).is_stand_in())
      add_choices_at(topology, tiers, eldest, DeviceId{id}, choices_);
  }
  // In no order of the ports, since that may give all of a pool the same part of a hash.
  std::map<std::optional<DeviceId>, std::map<uint64_t, Pool>> families;
  for (uint32_t at = 0; at < choices_.size(); ++at) {
    const Choice& choice = choices_[at];
    for (const LinkId link : choice.links) numbers_[index(link)] = at;
    if (choice.tier < 2) continue;
    // Cores are one family, because a leaf's choice shows only between their planes.
    const auto family =
        choice.tier == tiers.top() ? std::nullopt : std::optional(eldest[index(choice.at)]);
    families[family][stable_hash(topology.device(choice.at).name + " shuffled")].push_back(&choice);
  }
  for (const auto& [first, family] : families) {
    const size_t count = (family.size() + kSwitchesPerPool - 1) / kSwitchesPerPool;
    pools_.resize(pools_.size() + count);
    size_t dealt = 0;
    for (const auto& [device, own] : family) {
      Pool& pool = pools_[pools_.size() - 1 - dealt++ % count];
      pool.insert(pool.end(), own.begin(), own.end());
    }
  }
}

}  // namespace fabricscope::analyzer
