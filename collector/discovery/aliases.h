#pragma once

#include "collector/discovery/address_book.h"

namespace fabricscope::collector {

// Which of the addresses in traces are one switch's.
struct Aliases {
  static constexpr uint32_t kNoSwitch = ~0U;

  struct Switch {
    std::string name;
    std::optional<DeviceId> known;  // if the address book has one of its addresses
  };

  std::vector<Switch> switches;
  // These two are by node. A NIC has its leaf. A wide address answers for all of a switch's ports,
  // as a loopback does, and any other only for the port that has it.
  std::vector<uint32_t> switch_of;
  std::vector<bool> wide;
};

// A cable has one far end. So all that comes just before a NIC is on its leaf, and all that comes
// just before a port's address is on one switch. The graph keeps the outcome, so that names last,
// and so that a few traces that straddle a change of routes do not make two switches one.
Aliases resolve_aliases(TraceGraph& graph, const AddressBook& book, const Draft& draft);

// The other address of its /31 or /127, or with `in_fours` of its /30 or /126.
IpAddress mate_of(const IpAddress& address, bool in_fours);

}  // namespace fabricscope::collector
