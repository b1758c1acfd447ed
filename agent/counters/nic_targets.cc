#include "agent/counters/nic_targets.h"

#include <algorithm>
#include <set>
#include <sstream>

#include <fmt/format.h>

#include "agent/nics/sysfs.h"

namespace fabricscope::agent {
namespace {

bool is_virtual_interface(const std::filesystem::path& interface) {
  std::error_code error;
  return std::filesystem::canonical(interface, error).string().find("/devices/virtual/") !=
         std::string::npos;
}

// The first GID names the bond of a bonded device, and the interface beneath a software one.
std::vector<std::string> rdma_interfaces(const std::filesystem::path& device, uint8_t port) {
  std::vector<std::string> names = interfaces_of(device, port);
  std::string first = read_attribute(device / "ports" / std::to_string(port) / "gid_attrs/ndevs/0");
  if (!first.empty()) names.insert(names.begin(), std::move(first));
  return names;
}

}  // namespace

std::vector<std::string> bond_members(const std::filesystem::path& interface) {
  std::istringstream words(read_attribute(interface / "bonding/slaves"));
  std::vector<std::string> members;
  for (std::string word; words >> word;) members.push_back(word);
  return members;
}

std::vector<NicTarget> nic_targets(const std::vector<NicChoice>& choices) {
  std::vector<NicTarget> targets;
  for (const NicChoice& it : choices) {
    if (it.rdma_device.empty() && it.interface.empty()) continue;
    targets.push_back({it.port, it.rdma_device, std::max<uint8_t>(it.rdma_port, 1), it.interface});
  }
  return targets;
}

std::vector<NicTarget> all_nic_targets(const std::filesystem::path& sysfs_root,
                                       const SelectionOptions& options) {
  const std::filesystem::path interfaces = sysfs_root / "class/net";
  std::vector<NicTarget> targets;
  const auto add = [&](NicTarget target) {
    const auto matches = [&](const std::vector<std::string>& patterns) {
      return matches_any(patterns, target.rdma_device) || matches_any(patterns, target.interface);
    };
    target.borrows_wire = false;
    if (!matches(options.excluded) && (options.only.empty() || matches(options.only))) {
      targets.push_back(std::move(target));
    }
  };
  std::set<std::string> taken = {"lo"};
  for (const auto& [device, number] : list_rdma_ports(sysfs_root, options.excluded)) {
    const std::vector<std::string> own =
        rdma_interfaces(sysfs_root / "class/infiniband" / device, number);
    add({fmt::format("{}:{}", device, number), device, number, own.empty() ? "" : own.front()});
    taken.insert(own.begin(), own.end());
  }
  std::vector<std::string> names = list_names(interfaces);
  // A bond is read with its members, and an excluded device's interface not at all.
  for (const std::string& name : names) {
    for (const std::string& member : bond_members(interfaces / name)) taken.insert(member);
    for (const std::string& device : list_names(interfaces / name / "device/infiniband")) {
      if (matches_any(options.excluded, device)) taken.insert(name);
    }
  }
  std::erase_if(names, [&](const std::string& it) {
    return taken.contains(it) || !is_present(interfaces / it / "operstate");
  });
  const auto is_hardware = [&](const std::string& name) {
    return !is_virtual_interface(interfaces / name) || !bond_members(interfaces / name).empty();
  };
  const bool hardware_only =
      options.only.empty() &&
      (!targets.empty() || std::any_of(names.begin(), names.end(), is_hardware));
  for (const std::string& name : names) {
    if (!hardware_only || is_hardware(name)) add({.port = name, .interface = name});
  }
  return targets;
}

}  // namespace fabricscope::agent
