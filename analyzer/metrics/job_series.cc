#include "analyzer/metrics/job_series.h"

#include <set>

#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/jobs/finding_text.h"
#include "analyzer/live_jobs/job_book.h"
#include "analyzer/metrics/incident_series.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

struct RunningJob {
  const LiveJob* job;
  const api::JobNetwork* network;
  std::vector<const api::Incident*> incidents;  // the gravest

  std::string network_verdict() const {
    return network->verdict().empty() ? "unknown" : network->verdict();
  }
  auto rank() const {
    return std::tuple(job->verdict() > jobs::Verdict::kHealthy || !incidents.empty() ||
                          network->verdict() == "implicated",
                      job->hosts.size());
  }
};

void describe_culprits(const jobs::JobFinding& finding, const Scrape::Labels& id, size_t most,
                       Scrape& scrape) {
  std::set<std::string> described;
  for (const jobs::Culprit& it : finding.culprits) {
    if (described.size() == most) break;
    Scrape::Labels labels = id;
    labels.add("host", it.host).add("rank", it.rank ? std::to_string(*it.rank) : "");
    if (described.insert(labels.text()).second)
      scrape.gauge("job_culprit_info", "Always 1, for a rank that a job waits for.", 1, labels);
  }
}

void describe_job(const RunningJob& running, Time now, const SeriesLimits& limits, Scrape& scrape) {
  const LiveJob& job = *running.job;
  const api::JobNetwork& network = *running.network;
  const Scrape::Labels id{{"job_id", job.id()}};
  scrape.gauge("job_info", "Always 1; the labels describe a job that has not ended.", 1,
               {{"job_id", job.id()},
                {"name", job.declared.name()},
                {"user", job.declared.user()},
                {"verdict", jobs::verdict_name(job.verdict())},
                {"network", running.network_verdict()}});
  scrape.gauge("job_hosts", "A job's hosts.", static_cast<double>(job.hosts.size()), id);
  if (job.progress_at != Time()) {
    scrape.gauge("job_progress_age_seconds", "How long ago a job last completed an operation.",
                 to_seconds(std::max(Duration(), now - job.progress_at)), id);
  }
  if (network.links() > 0) {
    scrape.gauge("job_links_covered_ratio", "The probed share of a sample of a job's links.",
                 static_cast<double>(network.links_covered()) / network.links(), id);
  }
  for (const api::Incident* it : running.incidents) {
    scrape.gauge("job_incident_info", "Always 1, for an open incident that affects a job.", 1,
                 {{"job_id", job.id()}, {"incident", it->id()}});
  }
  if (job.findings.empty()) return;
  if (const auto slowdown = job.findings.front().slowdown) {
    scrape.gauge("job_slowdown_ratio", "A job's time, over its time without its trouble.",
                 *slowdown, id);
  }
  describe_culprits(job.findings.front(), id, limits.per_job, scrape);
}

}  // namespace

void describe_jobs(const Engine& engine, std::span<const api::Incident> open,
                   const SeriesLimits& limits, Scrape& scrape) {
  std::map<std::string_view, std::vector<const api::Incident*>> incidents;
  for (const api::Incident* incident : gravest_incidents(open, open.size())) {
    for (const std::string& id : incident->affected_jobs()) {
      if (auto& its = incidents[id]; its.size() < limits.per_job) its.push_back(incident);
    }
  }
  std::vector<RunningJob> running;
  std::map<std::string, double> counts{{"implicated", 0}, {"cleared", 0}, {"unknown", 0}};
  for (const auto& [id, job] : engine.evidence().jobs().jobs()) {
    if (job.has_ended()) continue;
    running.push_back({&job, &engine.job_fabric().network_of(job), std::move(incidents[id])});
    ++counts[running.back().network_verdict()];
  }
  for (const auto& [network, count] : counts) {
    scrape.gauge("jobs_running", "Jobs that have not ended, by the verdict on their network.",
                 count, {{"network", network}});
  }
  std::stable_sort(running.begin(), running.end(),
                   [](const RunningJob& a, const RunningJob& b) { return a.rank() > b.rank(); });
  // Two ids may differ only in what cannot be printed.
  std::set<std::string> listed;
  for (const RunningJob& it : running) {
    if (listed.size() < limits.jobs && listed.insert(printable(it.job->id())).second)
      describe_job(it, engine.evidence().now(), limits, scrape);
  }
  scrape.gauge("jobs_unlisted", "Running jobs that are too many to have their own series.",
               static_cast<double>(running.size() - listed.size()));
}

}  // namespace fabricscope::analyzer
