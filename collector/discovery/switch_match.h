#pragma once

#include "collector/discovery/traced_fabric.h"

namespace fabricscope::collector {

// For each traced switch, the draft's switch that it must be: by an address, by its NICs, by a
// cable whose other end is known, or since no other has such neighbours. Spines that are cabled
// alike cannot be told apart by traces, and are left unmatched rather than guessed.
using SwitchMatch = std::vector<std::optional<DeviceId>>;
SwitchMatch match_switches(const TracedFabric& traced, const AddressBook& book, const Draft& draft);

// The draft's port that this end is, if its address says so.
std::optional<PortId> port_with_address(const TracedFabric::End& end, const AddressBook& book,
                                        const Draft& draft);

}  // namespace fabricscope::collector
