#pragma once

#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope {

// "2a", as it stands in an address.
std::string segment_text(Segment segment);

// The planes of a fabric that routes by SRv6 micro-segments: the sets of switches that cables join.
// Each has two tiers. The topology must outlive it.
class Planes {
 public:
  // None for a topology with no block of segments.
  explicit Planes(const Topology& topology);

  size_t count() const { return planes_.size(); }
  // Requires a switch. They are numbered in the order of their first switches' names.
  uint32_t of(DeviceId device) const { return plane_of_[index(device)]; }
  // Requires a cable with a switch at one end.
  uint32_t of_cable(PortId end) const;
  const std::vector<DeviceId>& leaves(uint32_t plane) const { return planes_[plane].leaves; }
  const std::vector<DeviceId>& spines(uint32_t plane) const { return planes_[plane].spines; }
  bool is_leaf(DeviceId device) const { return is_leaf_[index(device)]; }

  // What takes a packet through the port's switch and out by that port, if it leads to a switch.
  Segment segment_out_of(PortId port) const;
  // The block, and then these. Requires six at most.
  IpAddress address_of(std::initializer_list<Segment> segments) const;
  // The address that a NIC receives at. This and the next two require what has its segments.
  IpAddress home_of(PortId nic) const { return address_of({topology_->port(nic).segment}); }
  // To a NIC from another under its leaf, or from itself.
  IpAddress path_to(PortId nic) const;
  // To a NIC by a leaf's port to a spine, and that spine's port to the NIC's leaf.
  IpAddress path_to(PortId nic, PortId up, PortId down) const;
  // Whether a cable's ends have the segments that a loop over it needs. One that discovery has
  // found may not.
  bool can_loop(PortId end) const;

  // Why its segments could not steer a packet over each cable; nothing if they can.
  std::optional<std::string> problem() const;

 private:
  struct Plane {
    std::vector<DeviceId> leaves;
    std::vector<DeviceId> spines;
    // Its switches' ports have segments of their own, which parallel cables need.
    bool is_by_ports = false;
  };

  void add_plane(DeviceId first);
  std::optional<std::string> cabling_problem(DeviceId device) const;
  std::optional<std::string> problem_of(const Plane& plane) const;

  const Topology* topology_;
  std::vector<Plane> planes_;
  std::vector<uint32_t> plane_of_;  // by device
  std::vector<bool> is_leaf_;
};

}  // namespace fabricscope
