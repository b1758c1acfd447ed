#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/nics/inventory.h"
#include "proto/agent.pb.h"

namespace fabricscope::agent {

enum class TransportMode : uint8_t { kAuto, kVerbs, kUdp };

struct SelectionOptions {
  TransportMode mode = TransportMode::kAuto;
  // Shell patterns over the names of ports, interfaces and RDMA devices.
  std::vector<std::string> only;
  std::vector<std::string> excluded;
  std::optional<uint8_t> traffic_class;
  std::optional<uint8_t> service_level;
  std::optional<uint16_t> partition_key;
  uint16_t udp_port = 7413;
};

// How one fabric port is to be probed, or why it cannot be. Any change means reopening it.
struct NicChoice {
  std::string port;  // the topology's name for it
  std::string problem;
  wire::Nic::Trouble trouble = wire::Nic::TROUBLE_UNSPECIFIED;  // the kind of problem
  wire::Transport transport = wire::TRANSPORT_UNSPECIFIED;
  std::string reason;
  // UDP will do if the RDMA device turns out not to open.
  bool may_fall_back = false;

  IpAddress address;
  std::string interface;
  unsigned interface_index = 0;
  uint32_t mtu = 0;
  uint16_t udp_port = 0;

  std::string rdma_device;
  uint8_t rdma_port = 0;
  uint32_t gid_index = 0;
  std::string driver;
  std::optional<Partition> partition;  // without one, the first of the table

  uint8_t traffic_class = 0;  // on InfiniBand, the service level
  std::string traffic_class_source;
  bool traffic_class_guessed = false;

  std::vector<std::string> aliases;  // what a neighbour may call it

  bool operator==(const NicChoice&) const = default;
};

// One choice for each port that the topology gives this host, and for each other NIC that
// `options.only` asks for. Nothing else is touched, which keeps out storage and front-end networks.
// With no topology file and no patterns, it adds the NICs that look like a fabric's.
std::vector<NicChoice> select_nics(const Inventory& inventory, const wire::Plan& plan,
                                   const SelectionOptions& options);

}  // namespace fabricscope::agent
