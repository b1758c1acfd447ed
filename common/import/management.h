#pragma once

#include "common/import/roster.h"

namespace fabricscope::import {

// Marks the listings of the management network, and returns how many cables they are. Every member
// must have a role.
size_t mark_management(Roster& roster);

}  // namespace fabricscope::import
