#pragma once

#include "common/fabric/topology.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// Gives the first suspects their racks, positions and cable labels. An incident keeps these, so it
// still says where things were after they have been moved.
void add_places(const Topology& topology, api::Incident& incident);

// A cable is named by its ends in the order that the topology lists them, and a new topology may
// list them the other way round.
void follow_cable_names(const Topology& topology, stored::Tracked& tracked);

}  // namespace fabricscope::analyzer
