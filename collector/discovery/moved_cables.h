#pragma once

#include "collector/discovery/switch_match.h"

namespace fabricscope::collector {

// Corrects the cables of the file that traces show to be elsewhere, unless a device has seen them.
//   - A NIC whose first hop is another leaf, or another port's own address.
//   - A port that is reached from the switch that has the other address of its subnet, while the
//     file cables it to something else.
void move_cables(const TracedFabric& traced, const SwitchMatch& match, const AddressBook& book,
                 Draft& draft);

}  // namespace fabricscope::collector
