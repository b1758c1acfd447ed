#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/container/static_vector.hpp>

#include "analyzer/evidence/leg_table.h"

namespace fabricscope::analyzer {

// Something that can be at fault. To the probes it is a set of links, of which a packet that
// passes through it crosses exactly one.
struct Component {
  enum class Kind : uint8_t {
    kLink,         // one direction of a cable
    kCable,        // both
    kNic,          // to probes, the same as its cable
    kSwitch,       // every link into it
    kHost,         // every link of its NICs
    kHostInbound,  // as when its firewall drops the probes
    kHostOutbound,
  };

  Kind kind = Kind::kLink;
  uint32_t id = 0;  // of a link, a port or a device

  static Component link(LinkId link) { return {Kind::kLink, number(link)}; }
  static Component cable(LinkId link) { return {Kind::kCable, number(link) & ~1U}; }
  static Component nic(PortId port) { return {Kind::kNic, number(port)}; }
  static Component device(const Topology& topology, DeviceId device) {
    return {topology.device(device).is_host ? Kind::kHost : Kind::kSwitch, number(device)};
  }
  // The inverse of `type` and `name`; nothing if the topology has no such thing.
  static std::optional<Component> find(const Topology& topology, std::string_view type,
                                       std::string_view name);

  bool is_device() const { return kind >= Kind::kSwitch; }
  const char* type() const;
  std::string name(const Topology& topology) const;
  // What a technician would go to: the name of its cable, or of its device.
  std::string subject(const Topology& topology) const;
  // Its cable, or the cables of its device, by name.
  std::vector<std::string> cables(const Topology& topology) const;
  // Those of its device, or else one end of its cable.
  std::vector<PortId> ports(const Topology& topology) const;
  // The one or two links of what is not a device.
  std::vector<LinkId> directions() const;
  bool has_link(const Topology& topology, LinkId link) const;
  // Of the ways that `path` allows, how many pass through it.
  double share(const Routes& routes, const Path& path) const;
  // Every leg that may pass through it, once.
  std::vector<Crossing> crossings(const LegTable& legs) const;
  // Cheaper: those whose paths name it.
  std::vector<LegId> certain_legs(const LegTable& legs) const;

  auto operator<=>(const Component&) const = default;
};

// Every component that has `link` among its links.
using Components = boost::container::static_vector<Component, 8>;
Components components_with(const Topology& topology, LinkId link);

}  // namespace fabricscope::analyzer
