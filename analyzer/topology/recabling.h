#pragma once

#include <optional>
#include <vector>

#include "common/fabric/topology.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// Displaced cables of the topology file that have taken each other's ports, and so are one mistake.
// It points into its topology.
struct Recabling {
  // One end of a cable is taken to have stayed. This is the other.
  struct Plug {
    const DisplacedCable* cable;
    const Port* proper;              // where the file has it
    std::optional<PortId> found_in;  // nothing if it has not been seen
  };

  std::vector<Plug> plugs;
  std::vector<PortId> seen;  // an end of each cable that now uses their ports
  bool is_ring = false;      // each plug is in the port of the next
  // Every NIC reaches the switch that it should, and every switch its neighbours.
  bool is_harmless = false;

  // Two cables have changed places, or one of the two has been seen to.
  bool is_swap() const { return plugs.size() == 2 && (is_ring || seen.size() == 1); }
};

// Of the two sets of plugs that could have moved, each has the one on the fewest devices and racks.
// It takes time in proportion to the displaced cables.
std::vector<Recabling> find_recablings(const Topology& topology);

// As the file has them: "leaf-0:swp1", "gpu-01:eth0<->leaf-0:swp1"
std::string planned_name(const Topology& topology, const Port& port);
std::string planned_name(const Topology& topology, const DisplacedCable& cable);

// What has happened, in a sentence with no full stop.
std::string headline_of(const Topology& topology, const Recabling& recabling);
api::TopologyChange as_change(const Topology& topology, const Recabling& recabling);

}  // namespace fabricscope::analyzer
