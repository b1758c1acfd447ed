#pragma once

#include "analyzer/detect/detector.h"
#include "analyzer/hashing/pool_look.h"

namespace fabricscope::analyzer {

inline constexpr const char* kOutlastedEvidence = "rerouting";

// Requires a look, and of each an example and a switch.
Finding describe_polarization(const Topology& topology, const std::vector<const PoolLook*>& looks);

// For polarization that is still there after the paths have changed.
void note_outlasted_reroute(Finding& finding);

}  // namespace fabricscope::analyzer
