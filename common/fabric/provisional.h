#pragma once

#include "common/fabric/topology.h"

// Discovery makes names up for what has not told it its own.
namespace fabricscope {

inline bool is_on_stand_in(const Topology& topology, PortId port) {
  return topology.device(topology.owner(port)).is_stand_in();
}

// Such a link is no one cable, or one whose far end is not known.
inline bool joins_stand_in(const Topology& topology, PortId port) {
  return is_on_stand_in(topology, port) || is_on_stand_in(topology, far_end(port));
}

// Whether the port, or its switch, goes by an address or by what it faces, for want of a name.
inline bool has_made_up_name(const Topology& topology, PortId id) {
  const Port& port = topology.port(id);
  const Device& device = topology.device(port.device);
  if (device.is_host || device.is_stand_in()) return false;
  return device.standing == Standing::kTraced ||
         (topology.witness(id) != Witness::kFile && port.name.starts_with("to-")) ||
         (port.address && port.name.starts_with(port.address->text()));
}

}  // namespace fabricscope
