#pragma once

#include <vector>

#include "common/fabric/topology.h"
#include "proto/log.pb.h"

namespace fabricscope::collector {

// Rewrites a restatement of the log, made under one topology, in the ids of the next. A flow is
// kept with its paths if its NICs are still there and each of its hops answered from an address
// that still is, or was silent and no address is new. The rest are left out, so that new ones are
// planned and traced in their place.
void renumber(const Topology& from, const Topology& to, std::vector<wire::Record>& records);

}  // namespace fabricscope::collector
