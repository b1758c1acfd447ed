#pragma once

#include "common/fabric/topology.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// The tiers, planes and rails that the cables make, and whatever is not cabled as its like are.
api::TopologyShape describe_shape(const Topology& topology);

}  // namespace fabricscope::analyzer
