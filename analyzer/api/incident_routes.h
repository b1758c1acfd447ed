#pragma once

#include "analyzer/api/routes.h"
#include "analyzer/on_call/incident_query.h"

namespace fabricscope::analyzer {

// These give incidents as people see them: with their silences, actions and remarks.
std::vector<api::Incident> open_incidents(const Sources& sources);  // oldest first
Result<api::Incidents> find_incidents(const Sources& sources, const IncidentQuery& query);
// The one that has this id or start of an id, open or not; otherwise the refusal.
tl::expected<api::Incident, http::Response> find_incident(const Sources& sources,
                                                          const std::string& asked);

// For a device or DEVICE:PORT, with the nearest names.
http::Response refuse_unknown_component(const Topology& topology, const std::string& name);

// From the parameters `since` and `until`, either of which may be empty. It ends no later than now.
Result<Interval> read_period(const std::string& since, const std::string& until);

void add_incident_routes(http::Server& server, const Sources& sources);

}  // namespace fabricscope::analyzer
