#pragma once

#include <string>

#include "common/fabric/topology.h"

namespace fabricscope::testing {

// Two tiers, rail-wired: NIC r of each host goes to a leaf of rail r. Leaves are numbered rail by
// rail. Cable c from a leaf to spine s is the leaf's swp(49 + s * cables + c).
struct Clos {
  int hosts = 4;
  int rails = 2;
  int leaves_per_rail = 2;
  int spines = 2;
  int cables = 2;
  bool switch_addresses = true;
};

Topology make_topology(const Clos& clos = {});

// These throw for a name that the topology lacks.
PortId port_named(const Topology& topology, const std::string& name);  // "leaf-0:swp49"
inline LinkId link_from(const Topology& topology, const std::string& port) {
  return fabricscope::link_from(port_named(topology, port));
}

}  // namespace fabricscope::testing
