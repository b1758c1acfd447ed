#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "agent/nics/selection.h"

namespace fabricscope::agent {

// A NIC whose counters are to be read. It has an RDMA device, an interface or both.
struct NicTarget {
  std::string port;  // the topology's name for it
  std::string rdma_device;
  uint8_t rdma_port = 1;
  std::string interface;
  // A virtual function has no wire of its own, and takes its physical function's.
  bool borrows_wire = true;

  bool operator==(const NicTarget&) const = default;
};

// The NICs that the agent has chosen and found, whether or not they can probe.
std::vector<NicTarget> nic_targets(const std::vector<NicChoice>& choices);

// With no topology to go by: every RDMA port and every other interface that is hardware, or else
// the virtual ones. `options.only` and `options.excluded` apply.
std::vector<NicTarget> all_nic_targets(const std::filesystem::path& sysfs_root,
                                       const SelectionOptions& options);

// The members of a bond; none for another interface.
std::vector<std::string> bond_members(const std::filesystem::path& interface);

}  // namespace fabricscope::agent
