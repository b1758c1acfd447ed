#pragma once

#include "analyzer/cli/commands.h"
#include "common/fabric/topology.h"

namespace fabricscope::cli {

// From files in any format, or from "@VERSION". Returns an exit status, as Remote's calls do.
int load_topology_from(const Arguments& arguments, const std::vector<std::string>& sources,
                       Topology& topology);

}  // namespace fabricscope::cli
