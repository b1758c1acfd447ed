#include "agent/nics/inventory.h"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <memory>
#include <sstream>

#include <fmt/format.h>

#include "agent/nics/sysfs.h"
#include "agent/transport/socket.h"
#include "common/base/files.h"
#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

namespace fs = std::filesystem;

// Their interfaces look like any other in sysfs.
constexpr std::array kPlumbingNames = {
    "br-*", "cali*", "cilium*", "cni*",    "docker*", "flannel*", "kube-*", "lxc*",
    "lxd*", "ovn*",  "ovs-*",   "podman*", "tmfifo*", "veth*",    "virbr*", "weave*"};
constexpr std::array kPlumbingTypes = {"geneve", "gretap", "vxlan", "wireguard", "wlan"};

// The number on the last line that starts with `prefix`, read as NCCL reads it: in any of C's
// bases, and as far as it goes.
template <class T>
std::optional<T> value_after(std::string_view prefix, const std::string& text,
                             T most = std::numeric_limits<T>::max()) {
  std::optional<T> value;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(prefix)) continue;
    const char* start = line.c_str() + prefix.size();
    char* end = nullptr;
    const int64_t number = std::strtoll(start, &end, 0);
    value.reset();
    if (end != start && number >= 0 && number <= most) value = static_cast<T>(number);
  }
  return value;
}

// An unused entry is 0x0000 or 0x8000.
std::vector<Partition> read_partitions(const fs::path& port) {
  std::vector<Partition> partitions;
  for (const std::string& name : list_names(port / "pkeys")) {
    const auto position = parse_number<uint16_t>(name);
    const auto key = parse_partition_key(read_attribute(port / "pkeys" / name));
    if (position && key) partitions.push_back({*position, *key});
  }
  std::sort(partitions.begin(), partitions.end(),
            [](const Partition& a, const Partition& b) { return a.index < b.index; });
  return partitions;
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
      .forced_traffic_class = value_after<uint8_t>(
          "Global tclass=", read_attribute(device / "tc" / digits / "traffic_class")),
      .default_traffic_class = parse_number<uint8_t>(read_attribute(
          sysfs_root / "kernel/config/rdma_cm" / name / "ports" / digits / "default_roce_tos")),
      .physical_state = physical.substr(physical.rfind(' ') + 1),
      .description = read_attribute(device / "node_desc"),
  };
  // An untouched setting reads 0, which says nothing about the fabric.
  if (found.default_traffic_class == 0) found.default_traffic_class.reset();
  if (found.infiniband) found.partitions = read_partitions(port);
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

void read_link_layer(const ifaddrs& entry, Interface& interface) {
  if (entry.ifa_addr == nullptr || entry.ifa_addr->sa_family != AF_PACKET) return;
  sockaddr_ll link{};
  std::memcpy(&link, entry.ifa_addr, sizeof link);
  if (link.sll_hatype != ARPHRD_ETHER) return;
  interface.mac = fmt::format("{:02x}", fmt::join(link.sll_addr, link.sll_addr + 6, ":"));
}

}  // namespace

std::optional<uint16_t> parse_partition_key(std::string_view text) {
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  if (hex) text.remove_prefix(2);
  uint16_t key = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), key, hex ? 16 : 10);
  if (error != std::errc() || stop != text.end() || (key & ~Partition::kFullMember) == 0)
    return std::nullopt;
  return key;
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

void describe_interface(const fs::path& sysfs_root, Interface& interface) {
  const fs::path folder = sysfs_root / "class/net" / interface.name;
  const int type = parse_number<int>(read_attribute(folder / "type")).value_or(ARPHRD_ETHER);
  const std::string uevent = read_attribute(folder / "uevent") + "\n";
  const auto is_type = [&](const char* it) {
    return uevent.find(fmt::format("DEVTYPE={}\n", it)) != std::string::npos;
  };
  interface.is_plumbing |=
      (type != ARPHRD_ETHER && type != ARPHRD_INFINIBAND) || is_present(folder / "brport") ||
      is_present(folder / "bonding_slave") || is_present(folder / "tun_flags") ||
      std::any_of(kPlumbingTypes.begin(), kPlumbingTypes.end(), is_type) ||
      matches_any({kPlumbingNames.begin(), kPlumbingNames.end()}, interface.name);
  interface.rdma_devices = list_names(folder / "device/infiniband");
  // A child's link is its parent. The parent's own key is merely the first of the table.
  if (type == ARPHRD_INFINIBAND &&
      read_attribute(folder / "iflink") != read_attribute(folder / "ifindex")) {
    interface.partition_key = parse_partition_key(read_attribute(folder / "pkey"));
  }
}

std::vector<Interface> read_interfaces(const fs::path& sysfs_root) {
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
      // As a dummy interface is, and most tunnels.
      known->second.is_plumbing = (entry->ifa_flags & IFF_NOARP) != 0;
      describe_interface(sysfs_root, known->second);
    }
    read_link_layer(*entry, known->second);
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

NcclSettings read_nccl_settings(const fs::path& path) {
  const std::string text = read_attribute(path);
  return {value_after<uint8_t>("NCCL_IB_TC=", text), value_after<uint8_t>("NCCL_IB_SL=", text, 15),
          value_after<uint16_t>("NCCL_IB_PKEY_VALUE=", text),
          value_after<uint16_t>("NCCL_IB_PKEY=", text)};
}

}  // namespace fabricscope::agent
