#pragma once

#include "analyzer/recovery/recovery.h"

namespace fabricscope::recovery {

// What one step, or one order, works with.
struct Recovery::Round {
  Round(const Recovery& recovery, const Moment& moment);

  // Null if it is not open.
  const OpenFault* fault_of(const stored::Action& action) const {
    const auto found = by_incident.find(action.shown().incident().id());
    return found == by_incident.end() ? nullptr : found->second;
  }

  Cover cover;
  Situation situation;
  Guards guards;
  std::map<std::string, const OpenFault*> by_incident;
};

}  // namespace fabricscope::recovery
