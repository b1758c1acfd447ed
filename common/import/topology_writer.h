#pragma once

#include <string>

#include "common/fabric/topology.h"

namespace fabricscope {

// These write what `parse_topology` reads, a device or a cable to a line. What is not known is left
// out, or for a port is null.
std::string topology_as_yaml(const Topology& topology);
std::string topology_as_json(const Topology& topology);

}  // namespace fabricscope
