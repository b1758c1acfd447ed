#pragma once

#include "common/import/roster.h"

namespace fabricscope::import {

// Gives a role to each member that has none, by the first of these that tells: its ports' names, a
// word in its own name, or having a single neighbour, which makes a host. The rest are switches.
// Returns the members that were given one.
std::vector<uint32_t> infer_roles(Roster& roster);

}  // namespace fabricscope::import
