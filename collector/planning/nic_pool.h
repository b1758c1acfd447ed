#pragma once

#include <map>
#include <optional>
#include <random>
#include <vector>

#include "collector/planning/by_nic.h"
#include "common/fabric/routes.h"
#include "common/fabric/tiers.h"
#include "proto/agent.pb.h"

namespace fabricscope::collector {

using Random = std::mt19937_64;
using ActiveNics = std::map<PortId, wire::Nic>;
// A traffic class that is planned for: 0 is each NIC's own, and the configured ones follow.
using ClassIndex = uint8_t;

// 0 where the port cannot be chosen.
uint16_t random_port_among(const wire::SourcePorts& ports, Random& random);

// The NICs that can probe at the moment, and which of them can probe each other.
class NicPool {
 public:
  // NICs of one group are connected, and speak the same transport and IP version.
  using Group = uint32_t;

  // What a plan says of a NIC, in one cache line: a large fabric's plans need 4 million a minute.
  struct Contact {
    IpAddress address;
    uint64_t epoch = 0;
    uint32_t udp_port = 0;
    uint32_t queue_pair = 0;
    uint32_t lid = 0;
    uint32_t max_payload_bytes = 0;

    void write(wire::Endpoint& endpoint) const;
    bool operator==(const Contact&) const = default;
  };

  NicPool(const Topology& topology, const Routes& routes);

  // `details` is null for a NIC that is not active. Returns whether anything has changed.
  bool set(PortId nic, const wire::Nic* details, Random& random);

  const Topology& topology() const { return topology_; }
  const Routes& routes() const { return routes_; }
  const Tiers& tiers() const { return tiers_; }
  size_t size() const { return size_; }
  bool has(PortId nic) const { return group_[index(nic)] != kNoGroup; }
  // These three require an active NIC.
  wire::Transport transport(PortId nic) const { return details_[nic].transport; }
  const Contact& contact(PortId nic) const { return contacts_[nic]; }
  Group group(PortId nic) const { return group_[index(nic)]; }
  // The switch that the NIC is cabled to, or the other host on a direct cable.
  DeviceId leaf(PortId nic) const { return topology_.owner(far_end(nic)); }
  const std::vector<PortId>& under(DeviceId leaf) const { return by_leaf_[index(leaf)]; }

  // InfiniBand has service levels in place of traffic classes. Requires an active NIC.
  bool can_use(PortId nic, ClassIndex class_index) const {
    return class_index == 0 || transport(nic) != wire::TRANSPORT_INFINIBAND;
  }
  // Both are active, on different hosts, and of one group.
  bool can_pair(PortId a, PortId b) const;
  // Up to `count` NICs that `nic` can pair with, at random: under its own leaf, or anywhere.
  std::vector<PortId> sample_peers(PortId nic, bool local, size_t count, Random& random) const;
  // Two NICs whose shortest paths include `link`, as near to it as they come.
  std::optional<std::pair<PortId, PortId>> pair_across(LinkId link, Random& random) const;

  // 0 for a NIC that cannot choose.
  uint16_t random_port(PortId nic, Random& random) const;
  bool can_send_from(PortId nic, uint16_t port) const;

 private:
  static constexpr Group kNoGroup = ~0U;

  // The rest of what plans depend on.
  struct Details {
    wire::Transport transport{};
    uint32_t traffic_class = 0;
    wire::SourcePorts source_ports;
  };

  Group group_for(PortId nic, const wire::Nic& details);
  void leave(PortId nic);
  DeviceId descend(DeviceId from, Random& random) const;
  std::vector<DeviceId> leaves_nearest_first(DeviceId to, Random& random) const;
  std::optional<std::pair<PortId, PortId>> pair_under(LinkId link, DeviceId source,
                                                      DeviceId destination, Random& random) const;

  const Topology& topology_;
  const Routes& routes_;
  Tiers tiers_;
  std::vector<uint32_t> islands_;  // by device: switches with a path between them share a number
  size_t size_ = 0;
  ByNic<Details> details_;
  ByNic<Contact> contacts_;
  std::vector<Group> group_;  // by port
  std::map<std::tuple<wire::Transport, bool, uint32_t>, Group> groups_by_kind_;
  std::vector<std::vector<PortId>> members_;  // by group, in random order
  std::vector<std::vector<PortId>> by_leaf_;  // by device
};

}  // namespace fabricscope::collector
