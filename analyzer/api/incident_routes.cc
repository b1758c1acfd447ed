#include "analyzer/api/incident_routes.h"

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr std::string_view kIncidentPath = "/v1/incidents/";
constexpr std::string_view kIdPrefix = "inc-";

// The open ones first, and the newest first among each.
Result<std::vector<api::Incident>> find_incidents(const Sources& sources, const std::string& state,
                                                  const std::string& id_prefix) {
  std::vector<api::Incident> found;
  if (state != "resolved") found = open_incidents(sources);
  std::reverse(found.begin(), found.end());
  if (state != "open") {
    const auto stored = sources.store.resolved(id_prefix);
    FABRICSCOPE_TRY(stored);
    found.insert(found.end(), sources.unsaved.rbegin(), sources.unsaved.rend());
    found.insert(found.end(), stored->begin(), stored->end());
  }
  std::erase_if(found, [&](const api::Incident& it) { return !it.id().starts_with(id_prefix); });
  return found;
}

http::Response list_incidents(const Sources& sources, const http::Request& request) {
  const std::string state = request.parameter("state", "open");
  if (state != "open" && state != "resolved" && state != "all") {
    return http::refusal(400, fmt::format("state must be open, resolved or all, not '{}'", state));
  }
  const auto found = find_incidents(sources, state, "");
  if (!found) return http::refusal(500, found.error().message);
  api::Incidents incidents;
  incidents.mutable_incidents()->Add(found->begin(), found->end());
  return reply(sources, request, std::move(incidents));
}

}  // namespace

std::vector<api::Incident> open_incidents(const Sources& sources) {
  std::vector<api::Incident> open = sources.engine.tracker().open();
  sources.recovery.annotate(wall_time(), open);
  return open;
}

Result<std::vector<api::Incident>> incidents_with_id(const Sources& sources,
                                                     const std::string& prefix) {
  return find_incidents(sources, "all", prefix);
}

tl::expected<api::Incident, http::Response> find_incident(const Sources& sources,
                                                          const std::string& asked) {
  const auto refuse = [](unsigned status, const std::string& cause) {
    return tl::unexpected(http::refusal(status, cause));
  };
  const auto found = incidents_with_id(
      sources, asked.starts_with(kIdPrefix) ? asked : std::string(kIdPrefix) + asked);
  if (!found) return refuse(500, found.error().message);
  if (found->empty() || asked.empty())
    return refuse(404, fmt::format("there is no incident '{}'", asked));
  if (found->size() == 1) return found->front();
  std::vector<std::string> ids;
  for (const api::Incident& incident : *found) ids.push_back(incident.id());
  return refuse(409, fmt::format("'{}' is the start of {}", asked, list_of(ids)));
}

void add_incident_routes(http::Server& server, const Sources& sources) {
  using Request = const http::Request&;
  server.route("GET", "/v1/incidents", [&](Request it) { return list_incidents(sources, it); });
  server.route("GET", std::string(kIncidentPath), [&](Request it) {
    const auto found = find_incident(sources, it.path.substr(kIncidentPath.size()));
    return found ? http::reply(it, *found) : found.error();
  });
}

}  // namespace fabricscope::analyzer
