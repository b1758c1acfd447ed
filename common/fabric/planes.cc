#include "common/fabric/planes.h"

#include <algorithm>
#include <cstring>
#include <set>

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/fabric/tiers.h"

namespace fabricscope {
namespace {

constexpr uint32_t kNoPlane = ~0U;

// Who has each segment, among those that must differ.
class SegmentUsers {
 public:
  explicit SegmentUsers(const Topology& topology, const SegmentUsers* wider = nullptr)
      : topology_(topology), wider_(wider) {}

  // Of the port, or without one of the device. Returns what is wrong with it.
  std::optional<std::string> add(DeviceId device, std::optional<PortId> port = {}) {
    const User user{device, port};
    const Segment segment = port ? topology_.port(*port).segment : topology_.device(device).segment;
    if (segment == 0) return name_of(user) + " has no segment";
    for (const SegmentUsers* users : {wider_, static_cast<const SegmentUsers*>(this)}) {
      if (users == nullptr || !users->users_.contains(segment)) continue;
      return fmt::format("{} and {} both have the segment {}, and are in one plane",
                         name_of(users->users_.at(segment)), name_of(user), segment_text(segment));
    }
    users_.emplace(segment, user);
    return std::nullopt;
  }

 private:
  using User = std::pair<DeviceId, std::optional<PortId>>;

  std::string name_of(const User& user) const {
    return user.second ? topology_.port_name(*user.second) : topology_.device(user.first).name;
  }

  const Topology& topology_;
  const SegmentUsers* wider_;
  boost::unordered_flat_map<Segment, User> users_;
};

}  // namespace

std::string segment_text(Segment segment) { return fmt::format("{:x}", segment); }

Planes::Planes(const Topology& topology) : topology_(&topology) {
  if (!topology.segment_block()) return;
  plane_of_.assign(topology.devices().size(), kNoPlane);
  is_leaf_.resize(plane_of_.size());
  std::vector<DeviceId> switches;
  for (uint32_t id = 0; id < plane_of_.size(); ++id) {
    const Device& device = topology.devices()[id];
    if (!device.is_host && !device.ports.empty()) switches.push_back(DeviceId{id});
  }
  sort_by_name(topology, switches);
  for (const DeviceId device : switches) {
    if (of(device) == kNoPlane) add_plane(device);
    is_leaf_[index(device)] = serves_nics(topology, device);
    Plane& plane = planes_[of(device)];
    (is_leaf(device) ? plane.leaves : plane.spines).push_back(device);
  }
}

void Planes::add_plane(DeviceId first) {
  const auto number = plane_of_[index(first)] = static_cast<uint32_t>(planes_.size());
  Plane& plane = planes_.emplace_back();
  for (std::vector<DeviceId> open = {first}; !open.empty();) {
    const Device& device = topology_->device(open.back());
    open.pop_back();
    for (const PortId port : device.ports) {
      if (topology_->is_nic(far_end(port))) continue;
      plane.is_by_ports |= topology_->port(port).segment != 0;
      const DeviceId next = topology_->owner(far_end(port));
      if (std::exchange(plane_of_[index(next)], number) == kNoPlane) open.push_back(next);
    }
  }
}

uint32_t Planes::of_cable(PortId end) const {
  return of(topology_->owner(topology_->is_nic(end) ? far_end(end) : end));
}

Segment Planes::segment_out_of(PortId port) const {
  const DeviceId device = topology_->owner(port);
  return planes_[of(device)].is_by_ports ? topology_->port(port).segment
                                         : topology_->device(device).segment;
}

IpAddress Planes::address_of(std::initializer_list<Segment> segments) const {
  IpAddress address = topology_->segment_block().value_or(IpAddress());
  size_t at = Topology::kSegmentBlockBytes;
  for (const Segment segment : segments) {
    address.octets.at(at++) = static_cast<uint8_t>(segment >> 8);
    address.octets.at(at++) = static_cast<uint8_t>(segment);
  }
  return address;
}

IpAddress Planes::path_to(PortId nic) const {
  return address_of(
      {topology_->device(topology_->owner(far_end(nic))).segment, topology_->port(nic).segment});
}

IpAddress Planes::path_to(PortId nic, PortId up, PortId down) const {
  return address_of({segment_out_of(up), segment_out_of(down),
                     topology_->device(topology_->owner(far_end(nic))).segment,
                     topology_->port(nic).segment});
}

bool Planes::can_loop(PortId end) const {
  if (count() == 0) return false;
  if (topology_->is_nic(far_end(end))) end = far_end(end);
  const DeviceId near = topology_->owner(end);
  const DeviceId far = topology_->owner(far_end(end));
  if (topology_->is_nic(end))
    return topology_->port(end).segment != 0 && topology_->device(far).segment != 0;
  return is_leaf(near) != is_leaf(far) && segment_out_of(end) != 0 &&
         segment_out_of(far_end(end)) != 0;
}

std::optional<std::string> Planes::problem() const {
  for (const PortId nic : topology_->nics()) {
    if (count() > 0 && topology_->is_nic(far_end(nic)))
      return topology_->cable_name(link_from(nic)) + " joins two hosts, so it is in no plane";
  }
  for (const Plane& plane : planes_) {
    if (auto problem = problem_of(plane)) return problem;
  }
  return std::nullopt;
}

std::optional<std::string> Planes::cabling_problem(DeviceId device) const {
  const Topology& topology = *topology_;
  std::set<DeviceId> neighbours;
  for (const PortId port : topology.device(device).ports) {
    const DeviceId far = topology.owner(far_end(port));
    if (topology.is_nic(far_end(port))) {
      if (topology.port(port).segment == 0) continue;
      return topology.port_name(port) +
             " has a segment, which belongs on the NIC's end of its cable";
    }
    if (is_leaf(device) == is_leaf(far)) {
      return fmt::format("{} joins two {}, and a plane has only cables from leaves to spines",
                         topology.cable_name(link_from(port)),
                         is_leaf(far) ? "leaves" : "switches with no host");
    }
    if (!planes_[of(device)].is_by_ports && !neighbours.insert(far).second) {
      return fmt::format(
          "{} and {} have parallel cables, which their own segments cannot tell apart; give a "
          "segment to each port between the switches of that plane",
          topology.device(device).name, topology.device(far).name);
    }
  }
  return std::nullopt;
}

std::optional<std::string> Planes::problem_of(const Plane& plane) const {
  const Topology& topology = *topology_;
  SegmentUsers users(topology);
  std::vector<DeviceId> switches = plane.leaves;
  switches.insert(switches.end(), plane.spines.begin(), plane.spines.end());
  for (const DeviceId device : switches) {
    // No path names a spine whose ports have segments.
    if (is_leaf(device) || !plane.is_by_ports || topology.device(device).segment != 0) {
      if (auto problem = users.add(device)) return problem;
    }
    if (auto problem = cabling_problem(device)) return problem;
    for (const PortId port : topology.device(device).ports) {
      if (!plane.is_by_ports || topology.is_nic(far_end(port))) continue;
      if (auto problem = users.add(device, port)) return problem;
    }
  }
  for (const DeviceId leaf : plane.leaves) {
    SegmentUsers under_it(topology, &users);
    for (const PortId port : topology.device(leaf).ports) {
      if (!topology.is_nic(far_end(port))) continue;
      if (auto problem = under_it.add(topology.owner(far_end(port)), far_end(port))) return problem;
    }
  }
  return std::nullopt;
}

}  // namespace fabricscope
