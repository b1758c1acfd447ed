#include "agent/nics/inventory.h"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <sstream>

#include "agent/nics/sysfs.h"
#include "agent/transport/socket.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

namespace fs = std::filesystem;

// The value of the last line that starts with `prefix`.
std::optional<uint8_t> value_after(std::string_view prefix, const std::string& text) {
  std::optional<uint8_t> value;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(prefix)) value = parse_number<uint8_t>(trim(line).substr(prefix.size()));
  }
  return value;
}

// The table has holes, where the GID is all zeros and its attributes cannot be read.
std::vector<Gid> read_gids(const fs::path& port) {
  std::vector<Gid> gids;
  for (const std::string& name : list_names(port / "gids")) {
    const auto position = parse_number<uint32_t>(name);
    const auto address = IpAddress::parse(read_attribute(port / "gids" / name));
    if (!position || !address || *address == IpAddress{}) continue;
    gids.push_back({*position, *address,
                    read_attribute(port / "gid_attrs/types" / name) == "RoCE v2",
                    read_attribute(port / "gid_attrs/ndevs" / name)});
  }
  std::sort(gids.begin(), gids.end(), [](const Gid& a, const Gid& b) { return a.index < b.index; });
  return gids;
}

std::string read_driver(const fs::path& device) {
  // Soft-RoCE has no hardware of its own; its `device` may be that of the NIC beneath it.
  if (read_attribute(device / "node_desc") == "rxe") return "rxe";
  return link_target(device / "device/driver");
}

RdmaPort read_port(const fs::path& sysfs_root, const std::string& name, uint8_t number) {
  const fs::path device = sysfs_root / "class/infiniband" / name;
  const std::string digits = std::to_string(number);
  const fs::path port = device / "ports" / digits;
  const std::string state = read_attribute(port / "state");          // "4: ACTIVE"
  const std::string physical = read_attribute(port / "phys_state");  // "5: LinkUp"
  RdmaPort found{
      .device = name,
      .number = number,
      .driver = read_driver(device),
      .state = state.substr(state.rfind(' ') + 1),
      .infiniband = read_attribute(port / "link_layer") == "InfiniBand",
      .gids = read_gids(port),
      .forced_traffic_class =
          value_after("Global tclass=", read_attribute(device / "tc" / digits / "traffic_class")),
      .default_traffic_class = parse_number<uint8_t>(read_attribute(
          sysfs_root / "kernel/config/rdma_cm" / name / "ports" / digits / "default_roce_tos")),
      .physical_state = physical.substr(physical.rfind(' ') + 1),
      .description = read_attribute(device / "node_desc"),
  };
  // An untouched setting reads 0, which says nothing about the fabric.
  if (found.default_traffic_class == 0) found.default_traffic_class.reset();
  for (const Gid& gid : found.gids) {
    if (!gid.interface.empty()) found.interfaces.push_back(gid.interface);
  }
  for (std::string& it : interfaces_of(device, number)) found.interfaces.push_back(std::move(it));
  return found;
}

uint32_t read_mtu(const Descriptor& socket, const std::string& name) {
  ifreq request{};
  name.copy(request.ifr_name, sizeof request.ifr_name - 1);
  return ::ioctl(socket.get(), SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : 0;
}

}  // namespace

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

std::vector<Interface> read_interfaces() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> list(first, ::freeifaddrs);
  const Descriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  std::map<std::string, Interface> by_name;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    // An IPv4 address may carry a label such as "eth0:1".
    const std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));
    const auto [known, fresh] = by_name.try_emplace(name);
    if (fresh) {
      known->second = {name, ::if_nametoindex(name.c_str()), (entry->ifa_flags & IFF_RUNNING) != 0,
                       (entry->ifa_flags & IFF_LOOPBACK) != 0, read_mtu(socket, name)};
      known->second.enabled = (entry->ifa_flags & IFF_UP) != 0;
    }
    if (const auto address = address_of(entry->ifa_addr))
      known->second.addresses.push_back(*address);
  }
  std::vector<Interface> interfaces;
  interfaces.reserve(by_name.size());
  for (auto& [name, interface] : by_name) interfaces.push_back(std::move(interface));
  return interfaces;
}

std::vector<std::string> interfaces_of(const fs::path& device, uint8_t port) {
  std::vector<std::string> names = list_names(device / "device/net");
  std::erase_if(names, [&](const std::string& it) {
    const std::string dev_port = read_attribute(device / "device/net" / it / "dev_port");
    return parse_number<int>(dev_port).value_or(0) != port - 1;
  });
  return names;
}

std::vector<std::pair<std::string, uint8_t>> list_rdma_ports(
    const fs::path& sysfs_root, const std::vector<std::string>& excluded) {
  std::vector<std::pair<std::string, uint8_t>> ports;
  for (const std::string& device : list_names(sysfs_root / "class/infiniband")) {
    if (matches_any(excluded, device)) continue;
    for (const std::string& port : list_names(sysfs_root / "class/infiniband" / device / "ports")) {
      if (const auto number = parse_number<uint8_t>(port)) ports.emplace_back(device, *number);
    }
  }
  return ports;
}

std::vector<RdmaPort> read_rdma_ports(const fs::path& sysfs_root,
                                      const std::vector<std::string>& excluded) {
  std::vector<RdmaPort> ports;
  for (const auto& [device, number] : list_rdma_ports(sysfs_root, excluded)) {
    ports.push_back(read_port(sysfs_root, device, number));
  }
  return ports;
}

std::optional<uint8_t> read_nccl_traffic_class(const fs::path& path) {
  return value_after("NCCL_IB_TC=", read_attribute(path));
}

}  // namespace fabricscope::agent
