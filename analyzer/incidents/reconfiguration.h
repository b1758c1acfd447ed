#pragma once

#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

// Setting an optical circuit takes its link down, and loses what was sent along it until the
// topology follows. So such a finding must last this much longer before it is an incident.
inline constexpr Duration kReconfiguredWithin = 90s;

void allow_for_reconfiguration(const Topology& topology, Finding& finding);

}  // namespace fabricscope::analyzer
