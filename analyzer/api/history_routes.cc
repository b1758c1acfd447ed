#include "analyzer/api/history_routes.h"

#include "analyzer/api/incident_routes.h"
#include "analyzer/archive/history_view.h"
#include "analyzer/page/ranking.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

constexpr Duration kUsualHistory = std::chrono::days(30);
constexpr Duration kLongestByTheHour = 49h;
constexpr size_t kMostIncidentsInAHistory = 50;

Result<> add_past_incidents(const Sources& sources, const archive::Subject& subject,
                            Interval period, api::History& history) {
  IncidentQuery query{.resolved = true, .period = period, .limit = kMostIncidentsInAHistory};
  if (subject.port.empty()) {
    query.devices = {subject.device};
  } else {
    query.port = subject.device + ":" + subject.port;
  }
  auto page = find_incidents(sources, query);
  FABRICSCOPE_TRY(page);
  for (api::Incident& it : *page->mutable_incidents())
    page::abridge(*history.add_incidents() = std::move(it));
  if (page->has_next())
    history.add_warnings(
        "It may have had more incidents; `fabricscope incidents --component` lists all.");
  return {};
}

http::Response refuse_unknown_subject(const Topology& topology, const archive::Subject& subject) {
  const std::string end =
      subject.port.empty() ? subject.device : subject.device + ":" + subject.port;
  if (const auto port = topology.find_port(end)) {
    return http::refusal(404, fmt::format("{} leads to {}, and has no record of another cable", end,
                                          topology.port_name(far_end(*port))));
  }
  if (subject.port.empty() && !subject.far_end.empty())
    return http::refusal(400,
                         "component: a link is named by its ports, as in leaf-0:swp1->gpu-01:eth0");
  return refuse_unknown_component(topology, end);
}

}  // namespace

http::Response show_history(const Sources& sources, const http::Request& request) {
  const std::string name(trim(request.parameter("component")));
  if (name.empty())
    return http::refusal(400, "a history needs a component: a device, DEVICE:PORT or a link");
  auto period = read_period(request.parameter("since"), request.parameter("until"));
  if (!period) return http::refusal(400, period.error().message);
  if (request.parameter("since").empty()) period->from = period->to - kUsualHistory;
  const std::string by =
      request.parameter("by", period->length() < kLongestByTheHour ? "hour" : "day");
  if (by != "hour" && by != "day")
    return http::refusal(400, fmt::format("by must be hour or day, not '{}'", by));

  const Topology& topology = sources.engine.evidence().topology();
  const auto subject = archive::Subject::parse(topology, name);
  auto found =
      describe_history(sources.archive.rollups(), topology, subject,
                       by == "day" ? archive::Grain::kDay : archive::Grain::kHour, *period);
  if (!found) return http::refusal(500, found.error().message);
  std::optional<api::History>& history = *found;
  if (!history)
    return refuse_before_a_topology(sources).value_or(refuse_unknown_subject(topology, subject));
  period->from = from_timestamp(history->from());
  if (const auto added = add_past_incidents(sources, subject, *period, *history); !added)
    return http::refusal(500, added.error().message);
  for (std::string& text : sources.archive.warnings()) history->add_warnings(std::move(text));
  return reply(sources, request, std::move(*history));
}

std::optional<http::Response> show_kept_evidence(const Sources& sources,
                                                 const http::Request& request,
                                                 std::string_view rest) {
  constexpr std::string_view kEvidence = "/evidence";
  if (!rest.ends_with(kEvidence)) return std::nullopt;
  rest.remove_suffix(kEvidence.size());
  const auto incident = find_incident(sources, std::string(rest));
  if (!incident) return incident.error();
  const auto found = sources.archive.evidence().of(incident->id());
  if (!found) return http::refusal(500, found.error().message);
  if (const std::optional<api::KeptEvidence>& kept = *found) return http::reply(request, *kept);
  return http::refusal(404,
                       fmt::format("no flows or counters were kept of {0}; `fabricscope explain "
                                   "{0}` has what was concluded",
                                   incident->id()));
}

}  // namespace fabricscope::analyzer
