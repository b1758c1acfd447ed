#include "analyzer/api/ticket_route.h"

#include "analyzer/api/incident_routes.h"
#include "analyzer/recovery/action.h"
#include "analyzer/ticket/ticket.h"
#include "common/base/trusted_time.h"

namespace fabricscope::analyzer {

std::optional<http::Response> show_ticket(const Sources& sources, const http::Request& request,
                                          std::string_view rest) {
  constexpr std::string_view kTicket = "/ticket";
  if (!rest.ends_with(kTicket)) return std::nullopt;
  rest.remove_suffix(kTicket.size());
  const auto incident = find_incident(sources, std::string(rest));
  if (!incident) return incident.error();
  const auto record = sources.hardware.of(incident->id());
  if (!record) return http::refusal(500, record.error().message);
  std::vector<api::Action> actions;
  for (const auto& [id, it] : sources.recovery.journal().actions()) {
    if (recovery::is_open(it)) actions.push_back(it.shown());
  }
  const ticket::Present present{trusted_time(), sources.engine.evidence(), actions,
                                sources.stale()};
  return http::reply(request, ticket::write_ticket(*incident, *record, present));
}

}  // namespace fabricscope::analyzer
