#pragma once

#include "common/fabric/topology.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// What turns one topology into the other. Order, a name's case and domain and the spelling of a
// port make no difference, and nor does what only one of the two knows. Two cables that have
// changed places are one change, which names the plugs.
api::TopologyDiff diff_topologies(const Topology& before, const Topology& after);

}  // namespace fabricscope::analyzer
