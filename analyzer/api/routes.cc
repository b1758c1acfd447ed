#include "analyzer/api/routes.h"

#include <algorithm>

#include "analyzer/api/balance.h"
#include "analyzer/api/coverage.h"
#include "analyzer/api/history_routes.h"
#include "analyzer/api/incident_routes.h"
#include "analyzer/api/openapi_text.h"
#include "analyzer/api/page_routes.h"
#include "analyzer/api/paths.h"
#include "analyzer/api/ports.h"
#include "analyzer/api/report_route.h"
#include "analyzer/api/top.h"
#include "analyzer/api/triage_route.h"
#include "analyzer/job_history/hindsight.h"
#include "analyzer/job_history/job_view.h"
#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/base/trusted_time.h"
#include "common/daemon/event_loop.h"
#include "common/formats/host_list.h"
#include "common/formats/time_text.h"

namespace fabricscope::analyzer {
namespace {

constexpr std::string_view kJobPath = "/v1/jobs/";
constexpr size_t kMostRanked = 1000;
constexpr size_t kMostAgentsListed = 1024;
constexpr size_t kMostIncidentsOfAJob = 200;
// In ports or flows: about 10 ms.
constexpr size_t kWorkOfAStep = 10'000;
constexpr Duration kBetweenSteps = 1ms;

http::Response show_paths(const Sources& sources, const http::Request& request) {
  const std::string src = request.parameter("src");
  const std::string dst = request.parameter("dst");
  if (src.empty() || dst.empty()) return http::refusal(400, "a path needs both src and dst");
  const Evidence& evidence = sources.engine.evidence();
  if (auto refusal = refuse_before_a_topology(sources)) return *refusal;
  auto paths = describe_paths(evidence, open_incidents(sources), src, dst);
  return paths ? reply(sources, request, std::move(*paths))
               : http::refusal(404, paths.error().message);
}

http::Response show_port(const Sources& sources, const http::Request& request) {
  const std::string name = request.parameter("name");
  if (name.empty()) return http::refusal(400, "a port needs its name, as DEVICE:PORT");
  if (auto refusal = refuse_before_a_topology(sources)) return *refusal;
  auto view = describe_port(sources.engine.evidence(), open_incidents(sources), name);
  return view ? reply(sources, request, std::move(*view))
              : http::refusal(404, view.error().message);
}

http::Response show_top(const Sources& sources, const http::Request& request) {
  const auto limit = parse_number<size_t>(request.parameter("limit", "20"));
  if (!limit || *limit == 0 || *limit > kMostRanked)
    return http::refusal(400, fmt::format("limit must be from 1 to {}", kMostRanked));
  auto top = describe_top(sources.engine.evidence(), request.parameter("by", "errors"), *limit);
  return top ? reply(sources, request, std::move(*top)) : http::refusal(400, top.error().message);
}

// Other requests, and the log, go between its steps.
template <class Survey>
Task<http::Response> reply_in_steps(const Sources& sources, const http::Request& request,
                                    Survey survey) {
  const Evidence& evidence = sources.engine.evidence();
  for (;;) {
    survey.advance(evidence, kWorkOfAStep);
    if (survey.has_seen_all()) co_return reply(sources, request, survey.conclude(evidence));
    co_await sleep_for(kBetweenSteps);
    if (survey.edition() != Edition::of(evidence))
      co_return http::refusal(503, "the topology changed meanwhile; ask again");
  }
}

Task<http::Response> show_balance(const Sources& sources, const http::Request& request) {
  if (auto refusal = refuse_before_a_topology(sources)) co_return *refusal;
  const Evidence& evidence = sources.engine.evidence();
  const std::vector<api::Incident> open = sources.engine.tracker().open();
  const std::string name = request.parameter("switch");
  if (name.empty()) {
    BalanceSurvey survey(evidence, open);
    co_return co_await reply_in_steps(sources, request, std::move(survey));
  }
  auto balance = describe_balance(evidence, open, name);
  if (!balance) co_return http::refusal(404, balance.error().message);
  co_return reply(sources, request, std::move(*balance));
}

Task<http::Response> show_coverage(const Sources& sources, const http::Request& request) {
  CoverageSurvey survey(sources.engine.evidence());
  co_return co_await reply_in_steps(sources, request, std::move(survey));
}

api::JobView view_now(const Engine& engine, const LiveJob& job) {
  return view_of(job, engine.job_fabric().network_of(job), engine.evidence().now());
}

api::JobView view_closely(const Engine& engine, const LiveJob& job) {
  return view_of(job, engine.job_fabric().examine(engine.evidence(), job), engine.evidence().now());
}

http::Response list_jobs(const Sources& sources, const http::Request& request) {
  const JobBook& book = sources.engine.evidence().jobs();
  api::Jobs listed;
  for (const auto& [id, job] : book.jobs()) {
    if (job.has_ended()) continue;
    api::JobView& view = *listed.add_jobs() = view_now(sources.engine, job);
    view.clear_findings();
    view.clear_fabric();
  }
  for (std::string& text : book.warnings()) listed.add_warnings(std::move(text));
  return reply(sources, request, std::move(listed));
}

Result<std::optional<api::JobView>> find_job(const Sources& sources, const std::string& id,
                                             std::optional<Time> at) {
  const auto run = sources.job_history.until(id, at.value_or(Time::max()));
  FABRICSCOPE_TRY(run);
  const std::optional<api::JobView>& entry = *run;
  const auto& live = sources.engine.evidence().jobs().jobs();
  const Time since =
      entry ? from_timestamp(entry->started_at()) : at.value_or(sources.engine.evidence().now());
  const Time until = at.value_or(entry && entry->has_ended_at() && !live.contains(id)
                                     ? from_timestamp(entry->ended_at()) + 1s
                                     : Time::max());
  const auto page = find_incidents(sources, {.resolved = true,
                                             .period = {since - Evidence::kWindow, until},
                                             .job = id,
                                             .limit = kMostIncidentsOfAJob});
  FABRICSCOPE_TRY(page);
  const std::vector<api::Incident> incidents(page->incidents().begin(), page->incidents().end());
  if (at) return look_back(sources.job_history, id, *at, incidents);
  const auto job = live.find(id);
  const auto found =
      job == live.end()
          ? sources.job_history.until(id, Time::max())
          : Result<std::optional<api::JobView>>(view_closely(sources.engine, job->second));
  FABRICSCOPE_TRY(found);
  std::optional<api::JobView> view = *found;
  if (!view) return view;
  add_incidents_of_run(incidents, *view);
  if (page->has_next())
    view->add_warnings(
        "It may have had earlier incidents; `fabricscope incidents --job` lists all.");
  if (job == live.end() && !view->has_ended_at())
    view->add_warnings("This is the last that is on record of it; its end was not seen.");
  return view;
}

// Those that its diagnosis names need not be among those that name it.
void add_named_incidents(const Sources& sources, api::JobView& view) {
  for (const std::string& id : view.fabric().incidents()) {
    if (std::ranges::count(view.incidents(), id, &api::Incident::id) > 0) continue;
    if (auto found = find_incident(sources, id)) *view.add_incidents() = std::move(*found);
  }
}

http::Response show_job(const Sources& sources, const http::Request& request) {
  const std::string id =
      sources.engine.evidence().jobs().id_of(request.path.substr(kJobPath.size()));
  std::optional<Time> at;
  if (const std::string text = request.parameter("at"); !text.empty()) {
    const auto time = parse_time(text, trusted_time());
    if (!time) return http::refusal(400, "at: " + time.error().message);
    at = *time;
  }
  auto found = find_job(sources, id, at);
  if (!found) return http::refusal(500, found.error().message);
  std::optional<api::JobView>& view = *found;
  if (!view) return refuse_unknown_job(sources, id);
  add_named_incidents(sources, *view);
  // What is past does not go stale.
  return at && *at <= sources.engine.evidence().now() ? http::reply(request, *view)
                                                      : reply(sources, request, *view);
}

api::Status status_of(const Sources& sources, const AgentChoice& agents = {}) {
  api::Status status = sources.status.describe(sources.engine.evidence(), open_incidents(sources),
                                               sources.stale(), agents);
  for (std::string& text : sources.recovery.warnings()) status.add_warnings(std::move(text));
  for (std::string& text : sources.archive.warnings()) status.add_warnings(std::move(text));
  for (std::string& text : sources.alert_warnings()) status.add_warnings(std::move(text));
  if (const auto text = sources.credentials.expiry_warning(trusted_time()))
    status.add_warnings(*text);
  if (!sources.upkeep_problem.empty())
    status.add_warnings(fmt::format("The analyzer is {}.", printable(sources.upkeep_problem)));
  return status;
}

Task<http::Response> show_status(const Sources& sources, const http::Request& request) {
  AgentChoice agents;
  agents.most =
      parse_number<size_t>(request.parameter("limit", std::to_string(agents.most))).value_or(0);
  if (agents.most == 0 || agents.most > kMostAgentsListed)
    co_return http::refusal(400, fmt::format("limit must be from 1 to {}", kMostAgentsListed));
  if (const std::string list = request.parameter("hosts"); !list.empty()) {
    auto names = expand_host_list(list);
    if (!names) co_return http::refusal(400, "hosts: " + names.error().message);
    agents.hosts = std::move(*names);
  }
  co_await wait_for_a_survey(sources);
  const Evidence& evidence = sources.engine.evidence();
  for (const std::string& it : agents.hosts) {
    if (evidence.now() == Time() || evidence.agents().contains(it)) continue;
    if (const auto host = evidence.topology().host_named(it); !host)
      co_return http::refusal(404, host.error().message);
  }
  co_return http::reply(request, status_of(sources, agents));
}

}  // namespace

Task<> wait_for_a_survey(const Sources& sources) {
  const Evidence& evidence = sources.engine.evidence();
  while (!sources.status.is_ready(evidence) && !sources.status.step(evidence))
    co_await sleep_for(kBetweenSteps);
}

std::optional<http::Response> refuse_before_a_topology(const Sources& sources) {
  if (sources.engine.evidence().now() != Time()) return std::nullopt;
  return http::refusal(503, sources.stale().value_or("there is no topology yet"));
}

void add_routes(http::Server& server, const Sources& sources) {
  using Request = const http::Request&;
  server.route_waiting("GET", "/v1/status", [&](Request it) { return show_status(sources, it); });
  add_incident_routes(server, sources);
  add_triage_routes(server, sources);
  add_page_routes(server, sources, [&] { return status_of(sources); });
  server.route("GET", "/v1/path", [&](Request it) { return show_paths(sources, it); });
  server.route("GET", "/v1/port", [&](Request it) { return show_port(sources, it); });
  server.route("GET", "/v1/top", [&](Request it) { return show_top(sources, it); });
  server.route_waiting("GET", "/v1/balance", [&](Request it) { return show_balance(sources, it); });
  server.route("GET", "/v1/jobs", [&](Request it) { return list_jobs(sources, it); });
  server.route("GET", std::string(kJobPath), [&](Request it) { return show_job(sources, it); });
  server.route("GET", "/v1/history", [&](Request it) { return show_history(sources, it); });
  server.route("GET", "/v1/report", [&](Request it) { return show_report(sources, it); });
  server.route_waiting("GET", "/v1/coverage",
                       [&](Request it) { return show_coverage(sources, it); });
  server.route("GET", "/v1/openapi.json", [](Request) {
    return http::Response{200, http::kJson, kOpenApiText};
  });
}

}  // namespace fabricscope::analyzer
