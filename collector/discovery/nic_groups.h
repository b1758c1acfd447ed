#pragma once

#include "collector/discovery/nic_book.h"

namespace fabricscope::collector {

struct NicGroup {
  std::string name;
  std::vector<NicBook::Id> nics;
};

// Groups NICs whose leaves do not show. Those of a group reach each other and have the same labels.
// Where the routers or the round trips between such NICs fall clearly into near and far, each set
// of near ones is a group.
std::vector<NicGroup> group_nics(const NicBook& book, const std::vector<NicBook::Id>& nics);

}  // namespace fabricscope::collector
