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
  std::string physical_state;  // LinkUp, Polling, Disabled, ...
  std::string description;     // as the fabric sees it: "gpu-01 HCA-1"
};

// What a host has to probe with, at one moment.
struct Inventory {
  std::vector<Interface> interfaces;
  std::vector<RdmaPort> rdma_ports;
  std::optional<uint8_t> nccl_traffic_class;
};

// Whether `name` matches one of these shell patterns.
bool matches_any(const std::vector<std::string>& patterns, const std::string& name);

std::vector<Interface> read_interfaces();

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

// NCCL_IB_TC from an nccl.conf.
std::optional<uint8_t> read_nccl_traffic_class(const std::filesystem::path& path);

}  // namespace fabricscope::agent
