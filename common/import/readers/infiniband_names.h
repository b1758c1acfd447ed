#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fabricscope::import {

// A switch chip, a router or one adapter of a host. Only its GUID is sure to be its own.
struct InfinibandNode {
  uint64_t guid = 0;
  bool is_adapter = false;
  std::string_view description;
  // An adapter's ports that have cables: port N is bit N % 64.
  uint64_t cabled_ports = 0;

  void add_cable(uint8_t port) { cabled_ports |= uint64_t{1} << (port % 64); }
  // The reduction engine inside a SHARP switch, which shows as an adapter on its last port.
  bool is_aggregation_node() const;
};

struct InfinibandName {
  std::string device;
  // "mlx5_0" or "HCA-1"; empty for a switch, and where the description does not say.
  std::string adapter;
  // The description was a factory default, or another node's too.
  bool by_guid = false;

  // As agents and pollers call it; empty if that is not known.
  std::string port(const InfinibandNode& node, uint32_t number) const;
};

// What operators call each node. Only the adapters of one host share a device.
std::vector<InfinibandName> name_infiniband_nodes(const std::vector<InfinibandNode>& nodes);

}  // namespace fabricscope::import
