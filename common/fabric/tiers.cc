#include "common/fabric/tiers.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace fabricscope {

Tiers::Tiers(const Topology& topology) : tiers_(topology.devices().size()) {
  std::vector<DeviceId> tier;
  const auto reach = [&](PortId port) {
    const DeviceId device = topology.owner(far_end(port));
    if (topology.device(device).is_host || tiers_[index(device)] != 0) return;
    tiers_[index(device)] = static_cast<uint8_t>(top_ + 1);
    tier.push_back(device);
  };
  for (const PortId nic : topology.nics()) reach(nic);
  narrowest_ = std::max<size_t>(tier.size(), 1);
  while (!tier.empty() && ++top_ < std::numeric_limits<uint8_t>::max()) {
    narrowest_ = std::min(narrowest_, tier.size());
    for (const DeviceId device : std::exchange(tier, {})) {
      for (const PortId port : topology.device(device).ports) reach(port);
    }
  }
}

}  // namespace fabricscope
