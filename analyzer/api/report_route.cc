#include "analyzer/api/report_route.h"

#include "analyzer/api/incident_routes.h"
#include "analyzer/report/report.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/base/trusted_time.h"

namespace fabricscope::analyzer {
namespace {

Result<ReportTerms> read_terms(const http::Request& request, const Topology& topology) {
  constexpr uint32_t kMostJobHosts = 10'000'000;
  constexpr uint32_t kLongestCheckpointSeconds = 86'400;
  const auto period = read_period(request.parameter("since", "30d"), request.parameter("until"));
  FABRICSCOPE_TRY(period);
  ReportTerms terms{.period = *period, .job_hosts = topology.host_count()};
  if (request.query.contains("job_hosts")) {
    terms.job_hosts = parse_number<uint32_t>(request.parameter("job_hosts")).value_or(0);
    if (terms.job_hosts == 0 || terms.job_hosts > kMostJobHosts)
      return fail("job_hosts must be from 1 to {}", format_count(kMostJobHosts));
  }
  const uint32_t cost_s =
      parse_number<uint32_t>(request.parameter("checkpoint_seconds", "60")).value_or(0);
  if (cost_s == 0 || cost_s > kLongestCheckpointSeconds)
    return fail("a checkpoint must take from 1 s to a day");
  terms.checkpoint_cost = cost_s * 1s;
  return terms;
}

Result<std::optional<JobRun>> find_run(JobHistory& history, const std::string& id, Time at) {
  auto found = history.until(id, at);
  if (found && !*found) found = history.after(id, at);
  FABRICSCOPE_TRY(found);
  const std::optional<api::JobView>& view = *found;
  if (!view) return std::nullopt;
  return JobRun{{from_timestamp(view->started_at()),
                 view->has_ended_at() ? from_timestamp(view->ended_at()) : Time::max()},
                static_cast<uint32_t>(view->hosts_size())};
}

Result<api::Report> report_on(const Sources& sources, ReportTerms terms) {
  auto incidents = sources.store.resolved_that_began(terms.period);
  FABRICSCOPE_TRY(incidents);
  incidents->insert(incidents->end(), sources.unsaved.begin(), sources.unsaved.end());
  std::vector<api::Incident> open = sources.engine.tracker().open();
  sources.recovery.annotate_for_the_record(trusted_time(), open);
  incidents->insert(incidents->end(), open.begin(), open.end());
  const auto watched = sources.store.watched(terms.period);
  FABRICSCOPE_TRY(watched);
  terms.watched_hours = watched->seconds / 3600;
  terms.host_hours = watched->host_seconds / 3600;
  return make_report(*incidents, terms, [&](const std::string& id, Time at) {
    return find_run(sources.job_history, id, at);
  });
}

}  // namespace

http::Response show_report(const Sources& sources, const http::Request& request) {
  const auto terms = read_terms(request, sources.engine.evidence().topology());
  if (!terms) return http::refusal(400, terms.error().message);
  auto report = report_on(sources, *terms);
  if (!report) return http::refusal(500, report.error().message);
  if (const auto stale = sources.stale()) report->set_stale(*stale);
  return http::reply(request, *report);
}

}  // namespace fabricscope::analyzer
