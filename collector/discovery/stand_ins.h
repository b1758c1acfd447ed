#pragma once

#include "collector/discovery/draft.h"
#include "collector/discovery/nic_book.h"

namespace fabricscope::collector {

// Puts each placed NIC that has no cable under a group. Then joins the parts of the draft that are
// known to reach each other but have no cable between them: a few groups each to each, so that a
// link is the provider's fabric between two, and anything else by way of the unseen switch.
void add_stand_ins(const NicBook& nics, Draft& draft);

}  // namespace fabricscope::collector
