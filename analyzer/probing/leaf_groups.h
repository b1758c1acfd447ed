#pragma once

#include <map>
#include <span>
#include <vector>

#include "common/fabric/routes.h"

namespace fabricscope::analyzer {

// Where traffic among some NICs may go between switches. Leaves that are cabled to the same
// switches, as those of a pod are, have the same ways to all others, so the cost is by pods.
class LeafGroups {
 public:
  LeafGroups() = default;
  LeafGroups(const Topology& topology, std::span<const PortId> nics);

  // Every link on a shortest way between two of the leaves, in no order. Adds the ports that it
  // looked at to `work`.
  std::vector<LinkId> links(const Routes& routes, size_t& work) const;
  // How many connections would cross the link if each NIC had one, to any other alike.
  double load_on(const Routes& routes, LinkId link) const;
  // The same for a switch that is none of the leaves.
  double load_on(const Routes& routes, DeviceId device) const;

 private:
  struct Leaf {
    size_t group = 0;
    double nics = 0;
  };
  struct Group {
    std::vector<DeviceId> leaves;
    double nics = 0;
    double pairs_within_leaves = 0;  // of NICs
  };

  std::map<DeviceId, Leaf> leaves_;
  std::vector<Group> groups_;
  double nics_ = 0;
};

// Of the shortest ways between two switches, the share that cross the link.
double share_between(const Routes& routes, DeviceId from, DeviceId to, LinkId link);
double share_between(const Routes& routes, DeviceId from, DeviceId to, DeviceId device);

}  // namespace fabricscope::analyzer
