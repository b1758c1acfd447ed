#pragma once

#include "analyzer/circuits/spine_choice.h"

namespace fabricscope::circuits {

// Brings every load down to the even load if it can, and otherwise leaves few at 1 above it. An odd
// even load is as hard to reach as an edge colouring, so this is a search, of bounded work.
//
// Returns a load that no choice can keep below.
uint32_t balance(SpineChoice& choice);

}  // namespace fabricscope::circuits
