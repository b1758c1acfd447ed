#pragma once

#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope::collector {

// A value for each NIC. Five in six of a three-tier fabric's ports are switches', and those all
// share one.
template <class T>
class ByNic {
 public:
  explicit ByNic(const Topology& topology)
      : positions_(topology.link_count()), values_(topology.nics().size() + 1) {
    uint32_t position = 0;
    for (const PortId nic : topology.nics()) positions_[index(nic)] = ++position;
  }

  T& operator[](PortId nic) { return values_[positions_[index(nic)]]; }
  const T& operator[](PortId nic) const { return values_[positions_[index(nic)]]; }

 private:
  std::vector<uint32_t> positions_;  // by port
  std::vector<T> values_;
};

}  // namespace fabricscope::collector
