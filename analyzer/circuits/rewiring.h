#pragma once

#include "analyzer/circuits/spine_choice.h"

// Of the choices with one worst load, some make better circuits than others. These are searches of
// bounded work, and none but `start_from` raises the worst load.
namespace fabricscope::circuits {

// Brings each spine within its ports, and spreads the circuits between two pods evenly over the
// spines, which is what a hash needs.
void even_out(SpineChoice& choice);

// Puts each strand where it was, and a new one where its leaves have most room. Loads may then be
// too high.
void start_from(Steering earlier, SpineChoice& choice);

// Keeps as many of today's circuits as it can, at little cost to that evenness.
void keep_close_to(const Wiring& today, SpineChoice& choice);

}  // namespace fabricscope::circuits
