#include "analyzer/api/incident_routes.h"

#include <boost/algorithm/string/split.hpp>
#include <spdlog/spdlog.h>

#include "analyzer/api/history_routes.h"
#include "analyzer/api/ticket_route.h"
#include "analyzer/api/triage_route.h"
#include "analyzer/detect/kinds.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/nearest.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/base/trusted_time.h"
#include "common/formats/host_list.h"
#include "common/formats/time_text.h"

namespace fabricscope::analyzer {
namespace {

constexpr std::string_view kIncidentPath = "/v1/incidents/";
constexpr std::string_view kIdPrefix = "inc-";
constexpr size_t kIncidentsOnAPage = 500;
constexpr size_t kMostIncidentsOnAPage = 5000;
constexpr size_t kAlikeIdsShown = 6;
constexpr int kMostNotes = 200;
// A client may send a request twice.
constexpr Duration kRepeatWithin = 1min;

Result<std::set<std::string>> read_words(const http::Request& request, const char* name,
                                         const std::vector<std::string>& known) {
  std::set<std::string> words;
  const std::string text = request.parameter(name);
  boost::split(words, text, [](char c) { return c == ',' || c == ' '; });
  words.erase("");
  for (const std::string& word : words) {
    if (std::ranges::count(known, word) == 0)
      return fail("there is no {} '{}'; there are {}", name, word, list_of(known, known.size()));
  }
  return words;
}

// Names that the topology lacks are kept as they are, since past incidents may have them. Returns
// the first of those.
Result<std::string> read_component(const Topology& topology, const std::string& text,
                                   IncidentQuery& query) {
  if (text.find(':') != std::string::npos) {
    const std::string_view name = first_end_of(text);
    const auto port = topology.port_named(name);
    query.port = port ? topology.port_name(*port) : name;
    if (port && name != text && !Component::find(topology, "link", text))
      return fail("{} leads to {}", query.port, topology.port_name(far_end(*port)));
    return port ? "" : query.port;
  }
  const auto names = topology.find_device(text) ? std::vector{text} : expand_host_list(text);
  FABRICSCOPE_TRY(names);
  std::string unknown;
  for (const std::string& name : *names) {
    const auto device = topology.match_device(name);
    query.devices.insert(device ? topology.device(*device).name : name);
    if (!device && unknown.empty()) unknown = name;
  }
  return unknown;
}

Result<IncidentQuery> read_query(const http::Request& request) {
  const bool has_period =
      !request.parameter("since").empty() || !request.parameter("until").empty();
  const std::string state = request.parameter("state", has_period ? "all" : "open");
  if (state != "open" && state != "resolved" && state != "all")
    return fail("state must be open, resolved or all, not '{}'", state);
  IncidentQuery query{.open = state != "resolved", .resolved = state != "open"};
  if (has_period) {
    const auto period = read_period(request.parameter("since"), request.parameter("until"));
    FABRICSCOPE_TRY(period);
    query.period = *period;
  }
  const auto kinds = read_words(request, "kind", {kIncidentKinds.begin(), kIncidentKinds.end()});
  const auto severities = read_words(request, "severity", {"page", "ticket", "info"});
  FABRICSCOPE_TRY(kinds);
  FABRICSCOPE_TRY(severities);
  query.kinds = *kinds;
  query.severities = *severities;
  query.limit = parse_number<size_t>(request.parameter("limit", std::to_string(kIncidentsOnAPage)))
                    .value_or(0);
  if (query.limit == 0 || query.limit > kMostIncidentsOnAPage)
    return fail("limit must be from 1 to {}", kMostIncidentsOnAPage);
  query.after = request.parameter("after");
  if (!query.after.empty() && !is_a_page_cursor(query.after))
    return fail("after must be the `next` of an earlier reply, not '{}'", query.after);
  return query;
}

// That none is listed means little for a time when nothing was watched.
Result<> warn_of_gaps(WatchLog& watch_log, Interval period, api::Incidents& page) {
  const auto watched = watch_log.watched(period);
  FABRICSCOPE_TRY(watched);
  if (*watched == Duration()) {
    page.add_warnings("There is no data for that period.");
  } else if (period.from != Time() && period.length() - *watched > 3 * WatchLog::kRound) {
    page.add_warnings(fmt::format("There is data for only {} of those {}.",
                                  format_duration(*watched), format_duration(period.length())));
  }
  return {};
}

http::Response list_incidents(const Sources& sources, const http::Request& request) {
  const Evidence& evidence = sources.engine.evidence();
  auto query = read_query(request);
  if (!query) return http::refusal(400, query.error().message);
  query->job = evidence.jobs().id_of(request.parameter("job"));
  const std::string component(trim(request.parameter("component")));
  const auto unknown =
      component.empty() ? "" : read_component(evidence.topology(), component, *query);
  if (!unknown) return http::refusal(400, "component: " + unknown.error().message);

  auto page = find_incidents(sources, *query);
  if (!page) return http::refusal(500, page.error().message);
  if (page->incidents().empty() && !page->has_next() && query->after.empty()) {
    if (!unknown->empty() && evidence.now() != Time())
      return refuse_unknown_component(evidence.topology(), *unknown);
    if (const auto job = sources.job_history.until(query->job, Time::max());
        !query->job.empty() && job && !*job)
      return refuse_unknown_job(sources, query->job);
  }
  if (!unknown->empty())
    page->add_warnings(fmt::format("The topology has no {}.", printable(*unknown)));
  if (query->period.to != Time::max()) {
    if (const auto told = warn_of_gaps(sources.watch_log, query->period, *page); !told)
      return http::refusal(500, told.error().message);
  }
  return reply(sources, request, std::move(*page));
}

Result<> add_note(const api::Remark& remark, api::Incident& incident) {
  if (trim(remark.text()).empty()) return fail("the note is empty");
  if (!incident.notes().empty()) {
    const api::Remark& last = *incident.notes().rbegin();
    if (last.by() == remark.by() && last.text() == remark.text() &&
        from_timestamp(remark.at()) - from_timestamp(last.at()) <= kRepeatWithin)
      return {};
  }
  if (incident.notes_size() >= kMostNotes) return fail("an incident holds {} notes", kMostNotes);
  *incident.add_notes() = remark;
  return {};
}

// An acknowledgement that is taken back or over stays among the notes.
Result<> apply_remark(const std::string& verb, api::Remark remark, api::Incident& incident) {
  if (verb == "notes") return add_note(remark, incident);
  const api::Remark former = incident.acknowledged();
  const bool had_one = incident.has_acknowledged();
  if (verb == "unack" ? !had_one : former.by() == remark.by() && former.text() == remark.text())
    return {};
  incident.clear_acknowledged();
  if (verb == "ack") *incident.mutable_acknowledged() = remark;
  if (!had_one) return {};
  const std::string why = verb == "unack" && !remark.text().empty() ? " " + remark.text() : "";
  remark.set_text(fmt::format("{} the acknowledgement by {} of {}{}.{}",
                              verb == "ack" ? "Replaced" : "Withdrew", former.by(),
                              format_time(from_timestamp(former.at())),
                              former.text().empty() ? "" : " (" + former.text() + ")", why));
  return incident.notes_size() < kMostNotes ? add_note(remark, incident) : Result<>();
}

http::Response take_remark(const Sources& sources, const http::Request& request) {
  const std::string rest = request.path.substr(kIncidentPath.size());
  const size_t slash = rest.find('/');
  const std::string verb = slash == std::string::npos ? "" : rest.substr(slash + 1);
  if (verb != "ack" && verb != "unack" && verb != "notes")
    return http::refusal(404, "an incident takes /ack, /unack or /notes");
  api::IncidentOrder order;
  auto refusal = http::decode_order(request, order);
  if (!refusal) refusal = http::tidy_order(request, *order.mutable_by(), *order.mutable_note());
  if (refusal) return *refusal;
  auto incident = find_incident(sources, rest.substr(0, slash));
  if (!incident) return incident.error();
  api::Remark remark;
  *remark.mutable_at() = to_timestamp(trusted_time());
  remark.set_by(order.by());
  remark.set_text(order.note());
  if (const auto applied = apply_remark(verb, remark, *incident); !applied)
    return http::refusal(incident->notes_size() >= kMostNotes ? 409 : 400, applied.error().message);
  if (const auto saved = sources.store.save_remarks(*incident); !saved)
    return http::refusal(500, saved.error().message);
  return http::reply(request, *incident);
}

std::vector<api::Incident> annotated_open(const Sources& sources) {
  std::vector<api::Incident> open = sources.engine.tracker().open();
  sources.recovery.annotate(trusted_time(), open);
  return open;
}

std::vector<api::Incident> incidents_at_hand(const Sources& sources) {
  std::vector<api::Incident> found = annotated_open(sources);
  found.insert(found.end(), sources.unsaved.begin(), sources.unsaved.end());
  return found;
}

}  // namespace

// A damaged note must not keep a page back.
std::vector<api::Incident> open_incidents(const Sources& sources) {
  std::vector<api::Incident> open = annotated_open(sources);
  for (api::Incident& it : open) {
    if (const auto read = sources.store.add_remarks(it); !read) spdlog::debug(read.error().message);
  }
  return open;
}

Result<api::Incidents> find_incidents(const Sources& sources, const IncidentQuery& query) {
  auto page = query_incidents(query, incidents_at_hand(sources), sources.store);
  FABRICSCOPE_TRY(page);
  for (api::Incident& it : *page->mutable_incidents())
    FABRICSCOPE_TRY(sources.store.add_remarks(it));
  return page;
}

tl::expected<api::Incident, http::Response> find_incident(const Sources& sources,
                                                          const std::string& asked) {
  const auto refuse = [](unsigned status, const std::string& cause) {
    return tl::unexpected(http::refusal(status, cause));
  };
  const std::string start = asked.starts_with(kIdPrefix) ? asked : std::string(kIdPrefix) + asked;
  std::vector<api::Incident> found = incidents_at_hand(sources);
  const auto stored = sources.store.resolved(start, kAlikeIdsShown);
  if (!stored) return refuse(500, stored.error().message);
  found.insert(found.end(), stored->begin(), stored->end());
  std::erase_if(found, [&](const api::Incident& it) { return !it.id().starts_with(start); });
  if (found.empty() || asked.empty())
    return refuse(404, fmt::format("there is no incident '{}'", asked));
  if (found.size() > 1) {
    std::vector<std::string> ids;
    ids.reserve(found.size());
    for (const api::Incident& incident : found) ids.push_back(incident.id());
    return refuse(409, fmt::format("'{}' is the start of {}", asked, list_of(ids)));
  }
  if (const auto read = sources.store.add_remarks(found.front()); !read)
    return refuse(500, read.error().message);
  return std::move(found.front());
}

http::Response refuse_unknown_component(const Topology& topology, const std::string& name) {
  const auto device = topology.match_device(name.substr(0, name.find(':')));
  std::vector<std::string> names;
  if (device) {
    for (const PortId port : topology.device(*device).ports)
      names.push_back(topology.port_name(port));
  } else {
    for (const Device& it : topology.devices()) names.push_back(it.name);
  }
  const std::string sought = device ? name : name.substr(0, name.find(':'));
  return http::refuse_unknown(
      fmt::format("there is no {} '{}'", device ? "port" : "device", sought),
      nearest_names(sought, {names.begin(), names.end()}));
}

Result<Interval> read_period(const std::string& since, const std::string& until) {
  const Time now = trusted_time();
  const auto read = [&](const std::string& text) {
    const auto midnight = parse_time(text + " 00:00", now);
    return midnight ? midnight : parse_time(text, now);
  };
  const auto from = since.empty() ? Time() : read(since);
  if (!from) return fail("since: {}", from.error().message);
  const auto to = until.empty() ? now : read(until);
  if (!to) return fail("until: {}", to.error().message);
  if (*from >= std::min(*to, now))
    return fail("the period must begin in the past, and before it ends");
  return Interval{*from, std::min(*to, now)};
}

void add_incident_routes(http::Server& server, const Sources& sources) {
  using Request = const http::Request&;
  server.route("GET", "/v1/incidents", [&](Request it) { return list_incidents(sources, it); });
  server.route("POST", std::string(kIncidentPath),
               [&](Request it) { return take_remark(sources, it); });
  server.route("GET", std::string(kIncidentPath), [&](Request it) {
    if (auto ticket = show_ticket(sources, it, it.path.substr(kIncidentPath.size())))
      return *ticket;
    if (auto kept = show_kept_evidence(sources, it, it.path.substr(kIncidentPath.size())))
      return *kept;
    const auto found = find_incident(sources, it.path.substr(kIncidentPath.size()));
    return found ? http::reply(it, *found) : found.error();
  });
}

}  // namespace fabricscope::analyzer
