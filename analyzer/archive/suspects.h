#pragma once

#include "analyzer/engine.h"
#include "analyzer/localize/component_set.h"

namespace fabricscope::archive {

// The likeliest places of an incident's fault, without those that are hardly in question.
std::vector<analyzer::Component> likely_places(const Topology& topology,
                                               const api::Incident& incident);

// The places of the incidents, open or lately resolved, that can cost probes; but for one incident.
analyzer::ComponentSet places_of_loss(const analyzer::Engine& engine, std::string_view except = "");

}  // namespace fabricscope::archive
