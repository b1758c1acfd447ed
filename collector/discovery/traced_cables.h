#pragma once

#include "collector/discovery/switch_match.h"

namespace fabricscope::collector {

// Gives the draft's cables the addresses that traces have heard on them, and adds the cables that
// only traces know. Where the draft's trunks cannot be told apart, as with a cable sheet that has
// no addresses, the traced ones take their place: a link named by its two addresses can be found,
// and a guess at its port could be wrong.
void add_traced_cables(const TracedFabric& traced, SwitchMatch match, const AddressBook& book,
                       const NicBook& nics, const SurveyBook& surveys, Draft& draft);

// The one switch that stands for all that answer no trace. It is added if need be.
DeviceId unseen_switch(Draft& draft);

}  // namespace fabricscope::collector
