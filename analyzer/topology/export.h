#pragma once

#include <string>
#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope::analyzer {

// A Graphviz cabling plan, with an edge for each cable. It fails for a name that DOT cannot quote.
Result<std::string> topology_as_dot(const Topology& topology);

// Slurm's topology.conf, for topology/tree. Slurm places a job by the switches above its nodes, so
// switches with the same ones below them are listed as one. It fails for a name that Slurm would
// read as something else.
Result<std::string> topology_as_slurm(const Topology& topology);

// What a file cannot say of a working topology, and what is written in its place.
std::vector<std::string> export_caveats(const Topology& topology);

}  // namespace fabricscope::analyzer
