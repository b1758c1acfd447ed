#pragma once

#include "analyzer/api/routes.h"

namespace fabricscope::analyzer {

// As people see them: with their silences, actions and remarks. Oldest first.
std::vector<api::Incident> open_incidents(const Sources& sources);
Result<std::vector<api::Incident>> incidents_with_id(const Sources& sources,
                                                     const std::string& prefix);
// The one that has this id or start of an id, open or not; otherwise the refusal.
tl::expected<api::Incident, http::Response> find_incident(const Sources& sources,
                                                          const std::string& asked);

void add_incident_routes(http::Server& server, const Sources& sources);

}  // namespace fabricscope::analyzer
