#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/base/ip_address.h"

namespace fabricscope::agent {

struct Interface {
  std::string name;
  unsigned index = 0;
  bool running = false;
  bool loopback = false;
  uint32_t mtu = 0;
  std::vector<IpAddress> addresses;
  bool enabled = true;  // by its administrator
  std::string mac;      // "0c:42:a1:00:00:01"; empty unless it is Ethernet
  // A tunnel, a container's or a guest's plumbing, or a member of a bond or a bridge.
  bool is_plumbing = false;
  std::vector<std::string> rdma_devices;  // of its PCI function, excluded or not
  std::optional<uint16_t> partition_key;  // of an IPoIB child
};

// An entry of an InfiniBand port's table of partition keys.
struct Partition {
  static constexpr uint16_t kFullMember = 0x8000;

  uint16_t index = 0;
  uint16_t key = 0;

  bool is_full_member() const { return (key & kFullMember) != 0; }
  bool is_of(uint16_t other) const { return (key | kFullMember) == (other | kFullMember); }
  bool operator==(const Partition&) const = default;
};

// What an nccl.conf has the jobs use.
struct NcclSettings {
  std::optional<uint8_t> traffic_class;     // NCCL_IB_TC
  std::optional<uint8_t> service_level;     // NCCL_IB_SL
  std::optional<uint16_t> partition_key;    // NCCL_IB_PKEY_VALUE
  std::optional<uint16_t> partition_index;  // NCCL_IB_PKEY
};

struct Gid {
  uint32_t index = 0;
  IpAddress address;
  bool roce_v2 = false;
  std::string interface;
};

struct RdmaPort {
  std::string device;
  uint8_t number = 1;
  std::string driver;  // mlx5_core, rxe, ...
  std::string state;   // ACTIVE, DOWN, ...
  bool infiniband = false;
  std::vector<Gid> gids;
  std::vector<std::string> interfaces;
  // The class that the driver forces on every queue pair, and the connection manager's default.
  std::optional<uint8_t> forced_traffic_class;
  std::optional<uint8_t> default_traffic_class;
  std::string physical_state;         // LinkUp, Polling, Disabled, ...
  std::string description;            // as the fabric sees it: "gpu-01 HCA-1"
  std::vector<Partition> partitions;  // on InfiniBand, by index
};

// What a host has to probe with, at one moment.
struct Inventory {
  std::vector<Interface> interfaces;
  std::vector<RdmaPort> rdma_ports;
  NcclSettings nccl;
  std::string management_interface;  // empty if unknown
};

// In decimal, or in hexadecimal after "0x".
std::optional<uint16_t> parse_partition_key(std::string_view text);

// Whether `name` matches one of these shell patterns.
bool matches_any(const std::vector<std::string>& patterns, const std::string& name);

std::vector<Interface> read_interfaces(const std::filesystem::path& sysfs_root);
// Adds what only sysfs tells of an interface.
void describe_interface(const std::filesystem::path& sysfs_root, Interface& interface);

// Devices and port numbers. Neither this nor `interfaces_of` asks a device anything, so neither
// blocks.
std::vector<std::pair<std::string, uint8_t>> list_rdma_ports(
    const std::filesystem::path& sysfs_root, const std::vector<std::string>& excluded);
// The interfaces of the same PCI function and port as the RDMA device at `device` in sysfs.
std::vector<std::string> interfaces_of(const std::filesystem::path& device, uint8_t port);

// Every file is optional. No file of an excluded device is opened, since on some that is harmful.
// sysfs can block for seconds, so keep this off the probing thread.
std::vector<RdmaPort> read_rdma_ports(const std::filesystem::path& sysfs_root,
                                      const std::vector<std::string>& excluded);

NcclSettings read_nccl_settings(const std::filesystem::path& path);

}  // namespace fabricscope::agent
