#pragma once

#include <map>
#include <optional>
#include <random>
#include <vector>

#include "common/fabric/routes.h"
#include "proto/agent.pb.h"

namespace fabricscope::collector {

using Random = std::mt19937_64;
using ActiveNics = std::map<PortId, wire::Nic>;

// The NICs that can probe at the moment, and which of them can probe each other.
class NicPool {
 public:
  NicPool(const Topology& topology, const Routes& routes);

  void reset(ActiveNics nics, Random& random);

  const ActiveNics& nics() const { return nics_; }
  // The switch that the NIC is cabled to, or the other host on a direct cable.
  DeviceId leaf(PortId nic) const { return topology_.owner(far_end(nic)); }
  const std::vector<PortId>& under(DeviceId leaf) const;

  // Both are active, on different hosts, connected, and speak the same transport and IP version.
  bool can_pair(PortId a, PortId b) const;
  // Up to `count` NICs that `nic` can pair with, at random: under its own leaf, or anywhere.
  std::vector<PortId> sample_peers(PortId nic, bool local, size_t count, Random& random) const;
  // Two NICs whose shortest paths include `link`, as near to it as they come.
  std::optional<std::pair<PortId, PortId>> pair_across(LinkId link, Random& random) const;

  // 0 for a NIC that cannot choose.
  uint16_t random_port(PortId nic, Random& random) const;
  bool can_send_from(PortId nic, uint16_t port) const;

 private:
  using Group = std::tuple<wire::Transport, bool, uint32_t>;

  Group group_of(PortId nic) const;
  std::vector<DeviceId> leaves_nearest_first(DeviceId to, Random& random) const;

  const Topology& topology_;
  const Routes& routes_;
  std::vector<uint32_t> islands_;  // by device: switches with a path between them share a number
  ActiveNics nics_;
  std::map<Group, std::vector<PortId>> groups_;
  std::map<DeviceId, std::vector<PortId>> by_leaf_;
};

}  // namespace fabricscope::collector
