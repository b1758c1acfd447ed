#include "common/fabric/tiers.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace fabricscope {

namespace {

// A leaf gives hosts half of its ports or so, and a spine a few at most.
constexpr double kLeafHostShare = 0.25;

// A spine may carry a subnet manager or some storage, and is still above the leaves.
std::vector<bool> find_spines_with_hosts(const Topology& topology) {
  std::vector<uint32_t> hosts(topology.devices().size());
  for (const PortId nic : topology.nics()) ++hosts[index(topology.owner(far_end(nic)))];
  const auto is_a_leaf = [&](size_t device) {
    const Device& it = topology.devices()[device];
    return !it.is_host && hosts[device] >= kLeafHostShare * static_cast<double>(it.ports.size());
  };
  std::vector<bool> spines(hosts.size());
  for (size_t device = 0; device < hosts.size(); ++device) {
    if (hosts[device] == 0 || is_a_leaf(device)) continue;
    const std::vector<PortId>& ports = topology.devices()[device].ports;
    spines[device] = 2 * std::count_if(ports.begin(), ports.end(),
                                       [&](PortId port) {
                                         return is_a_leaf(index(topology.owner(far_end(port))));
                                       }) >
                     std::ssize(ports);
  }
  return spines;
}

}  // namespace

bool serves_nics(const Topology& topology, DeviceId device) {
  const Device& it = topology.device(device);
  return !it.is_host &&
         std::ranges::any_of(it.ports, [&](PortId port) { return topology.is_nic(far_end(port)); });
}

Tiers::Tiers(const Topology& topology) : tiers_(topology.devices().size()) {
  std::vector<DeviceId> tier;
  const auto reach = [&](PortId port) {
    const DeviceId device = topology.owner(far_end(port));
    if (topology.device(device).is_host || tiers_[index(device)] != 0) return;
    tiers_[index(device)] = static_cast<uint8_t>(top_ + 1);
    tier.push_back(device);
  };
  const std::vector<bool> spines = find_spines_with_hosts(topology);
  for (const PortId nic : topology.nics()) {
    if (!spines[index(topology.owner(far_end(nic)))]) reach(nic);
  }
  narrowest_ = std::max<size_t>(tier.size(), 1);
  while (!tier.empty() && ++top_ < std::numeric_limits<uint8_t>::max()) {
    narrowest_ = std::min(narrowest_, tier.size());
    for (const DeviceId device : std::exchange(tier, {})) {
      for (const PortId port : topology.device(device).ports) reach(port);
    }
  }
}

}  // namespace fabricscope
