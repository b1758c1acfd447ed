#pragma once

#include "analyzer/circuits/demand.h"
#include "common/fabric/topology.h"

namespace fabricscope::testing {

// NIC N of each host has a port in every plane, ethNpP. With the same NIC of its neighbours, it is
// under one leaf in each. Cable C from a leaf to spine S is the leaf's up(S * cables + C).
struct PlaneShape {
  int hosts = 8;
  int nics = 1;
  int planes = 2;
  int hosts_per_leaf = 4;
  int spines = 4;
  int cables = 1;  // with more, the switches' ports have segments
};

Topology make_planes(const PlaneShape& shape = {});

// Pods of two leaves and two spines, with two links between each leaf and spine, and four hosts
// under a leaf. A spine's circuit C to pod P is its port toP-C. What two wirings share has the same
// names and addresses in both.
Topology make_pods(uint32_t pods, const circuits::Wiring& wiring, bool optical = true);

}  // namespace fabricscope::testing
