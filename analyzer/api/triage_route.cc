#include "analyzer/api/triage_route.h"

#include "analyzer/api/incident_routes.h"
#include "analyzer/job_history/job_view.h"
#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/live_jobs/job_book.h"
#include "analyzer/on_call/triage.h"
#include "common/base/nearest.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/formats/host_list.h"

namespace fabricscope::analyzer {
namespace {

constexpr Duration kUsualTriagePeriod = 2h;
constexpr size_t kMostIncidentsWeighed = 5000;
constexpr size_t kMostJobEntriesWeighed = 500;
// The last losses of a period are reported, and have opened an incident, this long after it.
constexpr Duration kEvidenceMayLag = 10s;

std::vector<std::string> nearest_subjects(const Sources& sources, const std::string& name,
                                          bool hosts, bool jobs) {
  std::vector<std::string_view> known;
  const std::vector<std::string> ids =
      sources.job_history.recent_ids().value_or(std::vector<std::string>());
  if (jobs) known.assign(ids.begin(), ids.end());
  for (const Device& it : sources.engine.evidence().topology().devices()) {
    if (hosts && it.is_host) known.push_back(it.name);
  }
  return nearest_names(name, known);
}

// Its entries from the one that held at the start of the period. None for a job not on record.
Result<> read_job(const Sources& sources, const std::string& id, TriageCase& asked) {
  JobHistory& history = sources.job_history;
  auto last = history.until(id, asked.period.to);
  if (last && !*last) last = history.after(id, asked.period.to);
  FABRICSCOPE_TRY(last);
  const std::optional<api::JobView>& found = *last;
  if (!found) return {};
  // An id may be used again, and the later run is meant.
  const api::JobView& run = *found;
  asked.hosts.assign(run.hosts().begin(), run.hosts().end());
  const Interval ran{from_timestamp(run.started_at()),
                     run.has_ended_at() ? from_timestamp(run.ended_at()) + 1s : Time::max()};
  asked.period = {std::max(asked.period.from, ran.from), std::min(asked.period.to, ran.to)};
  if (asked.period.length() <= Duration()) {
    asked.job.push_back(run);
    return {};
  }
  auto entry = history.until(id, asked.period.from);
  if (entry && !*entry) entry = history.after(id, asked.period.from);
  for (;;) {
    FABRICSCOPE_TRY(entry);
    const std::optional<api::JobView> view = *entry;
    if (!view || view->at().seconds() >= run.at().seconds()) break;
    if (view->started_at().seconds() == run.started_at().seconds()) asked.job.push_back(*view);
    asked.is_cut_short = asked.job.size() == kMostJobEntriesWeighed;
    if (asked.is_cut_short) break;
    entry = history.after(id, from_timestamp(view->at()) + 999ms);
  }
  asked.job.push_back(run);
  // The history is a few seconds behind.
  const Engine& engine = sources.engine;
  const auto& running = engine.evidence().jobs().jobs();
  if (const auto job = running.find(id);
      job != running.end() && asked.period.to >= engine.evidence().now()) {
    asked.job.push_back(
        view_of(job->second, engine.job_fabric().network_of(job->second), engine.evidence().now()));
  }
  return {};
}

// Hosts go before a job of the same name. Returns the refusal, if any.
std::optional<http::Response> read_subject(const Sources& sources,
                                           const api::TriageRequest& request, TriageCase& asked) {
  const Evidence& evidence = sources.engine.evidence();
  const std::string& type = request.subject_type();
  if (!type.empty() && type != "hosts" && type != "job")
    return http::refusal(400, fmt::format("subject_type must be hosts or job, not '{}'", type));
  const std::string subject(trim(request.subject()));
  if (subject.empty()) return http::refusal(400, "triage needs a subject: some hosts, or a job");
  const auto hosts =
      evidence.topology().find_host(subject) ? std::vector{subject} : expand_host_list(subject);
  std::vector<std::string> unknown;
  for (const std::string& it : hosts.value_or(std::vector<std::string>())) {
    if (!evidence.topology().find_host(it)) unknown.push_back(it);
  }
  if (type != "job" && hosts && unknown.empty()) {
    asked.hosts = *hosts;
    return std::nullopt;
  }
  if (type != "hosts") {
    const auto read = read_job(sources, evidence.jobs().id_of(subject), asked);
    if (!read) return http::refusal(500, read.error().message);
    if (!asked.job.empty()) return std::nullopt;
  }
  if (type == "job") return refuse_unknown_job(sources, subject);
  if (!hosts) return http::refusal(400, hosts.error().message);
  const bool may_be_a_job = type.empty() && hosts->size() == 1;
  return http::refuse_unknown(
      fmt::format("there is no host {}'{}'{}", may_be_a_job ? "or job " : "", unknown.front(),
                  unknown.size() == 1
                      ? ""
                      : fmt::format(", nor {} more of the list", format_count(unknown.size() - 1))),
      nearest_subjects(sources, unknown.front(), true, may_be_a_job));
}

http::Response refuse_period_of(const api::JobView& job) {
  return http::refusal(
      400, fmt::format("job {} did not run in that period; it started at {}{}", job.id(),
                       format_time(from_timestamp(job.started_at())),
                       job.has_ended_at()
                           ? " and ended at " + format_time(from_timestamp(job.ended_at()))
                           : ""));
}

http::Response answer_triage(const Sources& sources, const http::Request& request,
                             const api::TriageRequest& question) {
  auto period = read_period(question.since(), question.until());
  if (!period) return http::refusal(400, period.error().message);
  if (question.since().empty()) period->from = period->to - kUsualTriagePeriod;
  if (auto refusal = refuse_before_a_topology(sources)) return *refusal;
  TriageCase asked{.period = *period};
  if (auto refusal = read_subject(sources, question, asked)) return *refusal;
  if (asked.period.length() <= Duration()) return refuse_period_of(asked.job.back());

  auto seen = find_incidents(
      sources, {.resolved = true, .period = asked.period, .limit = kMostIncidentsWeighed});
  if (!seen) return http::refusal(500, seen.error().message);
  asked.incidents.assign(std::move_iterator(seen->mutable_incidents()->begin()),
                         std::move_iterator(seen->mutable_incidents()->end()));
  asked.is_cut_short |= seen->has_next();
  auto verdict = triage(sources.engine, sources.watch_log, asked);
  if (!verdict) return http::refusal(500, verdict.error().message);
  // What is past does not go stale.
  const auto stale = sources.stale();
  if (!stale || asked.period.to + kEvidenceMayLag <= sources.engine.evidence().now())
    return http::reply(request, *verdict);
  if (verdict->network() == "cleared") {
    verdict->set_network("unknown");
    verdict->set_summary("No fault is known, but the evidence is not current.");
    verdict->set_advice("`fabricscope status` says what is not being watched.");
  }
  return reply(sources, request, std::move(*verdict));
}

}  // namespace

http::Response refuse_unknown_job(const Sources& sources, const std::string& id) {
  const std::vector<std::string> nearest = nearest_subjects(sources, id, false, true);
  return http::refuse_unknown(
      fmt::format("there is no job '{}' on record{}", id,
                  nearest.empty() ? "; `fabricscope jobs` lists those running" : ""),
      nearest);
}

void add_triage_routes(http::Server& server, const Sources& sources) {
  server.route("GET", "/v1/triage", [&](const http::Request& request) {
    api::TriageRequest question;
    question.set_subject(request.parameter("subject"));
    question.set_subject_type(request.parameter("subject_type"));
    question.set_since(request.parameter("since"));
    question.set_until(request.parameter("until"));
    return answer_triage(sources, request, question);
  });
}

}  // namespace fabricscope::analyzer
