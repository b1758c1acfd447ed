#pragma once

#include <span>
#include <vector>

#include "analyzer/engine.h"

namespace fabricscope::analyzer {

// Whether it rests on something other than agents' spooled reports, so that late ones add nothing.
bool is_beyond_reports(const api::Incident& incident);

// Gives `live` what was found by going back over the past, so that one fault is still one incident.
// A fault that was already known, open or among `resolved`, may only turn out to have begun sooner.
// Returns the resolved incidents to store: those that are new, and those that have changed.
std::vector<api::Incident> reconcile(Engine& live, std::span<const api::Incident> resolved,
                                     std::vector<stored::Tracked> found);

}  // namespace fabricscope::analyzer
