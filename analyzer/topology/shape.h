#pragma once

#include "common/fabric/topology.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// The tiers, planes and rails that the cables make, and whatever is not cabled as its like are.
// Stand-ins are no switches, and nothing is odd for how it is joined to one.
api::TopologyShape describe_shape(const Topology& topology);
// Only the odd ones out.
std::vector<api::Oddity> find_odd_cabling(const Topology& topology);

// The NIC name that each leaf takes, if most leaves take one and they do not all take the same.
std::map<DeviceId, std::string> find_rails(const Topology& topology);

api::TopologyMakeup makeup_of(const Topology& topology);

}  // namespace fabricscope::analyzer
