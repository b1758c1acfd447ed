#pragma once

#include "collector/discovery/draft.h"
#include "collector/discovery/plug_names.h"
#include "collector/discovery/trace_graph.h"

namespace fabricscope::collector {

struct AddressOwner {
  DeviceId device;
  std::string port;  // empty if several of the switch's ports have it
};
using AddressBook = ByAddress<AddressOwner>;

// Gives switch ports the addresses that their switches say they have, which overrule the file's.
// Returns the owner of every switch address that either gives, unless several switches have it.
AddressBook add_addresses(const SurveyBook& surveys, const PlugNames& names,
                          const TraceGraph& traces, Draft& draft);

}  // namespace fabricscope::collector
