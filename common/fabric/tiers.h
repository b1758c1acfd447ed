#pragma once

#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope {

// Whether it is a switch that a NIC is cabled to, whatever its tier.
bool serves_nics(const Topology& topology, DeviceId device);

// How far each device is from the hosts: 0 for a host, 1 for a leaf, 2 for a spine, even one that
// has a few hosts of its own.
class Tiers {
 public:
  explicit Tiers(const Topology& topology);

  // Also 0 for a switch that no host can reach.
  uint32_t of(DeviceId device) const { return tiers_[index(device)]; }
  uint32_t top() const { return top_; }
  // Switches on a path that goes to the top and down again.
  uint32_t most_hops() const { return top_ == 0 ? 0 : 2U * top_ - 1; }
  // The fewest switches in any tier; at least 1.
  size_t narrowest() const { return narrowest_; }

 private:
  std::vector<uint8_t> tiers_;  // by device
  uint8_t top_ = 0;
  size_t narrowest_ = 1;
};

}  // namespace fabricscope
