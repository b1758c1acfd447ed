#include "analyzer/detect/job_finding.h"

#include <set>

#include "analyzer/jobs/finding_text.h"
#include "analyzer/live_jobs/job_book.h"

namespace fabricscope::analyzer {

Finding job_finding(const LiveJob& job, const jobs::JobFinding& shown,
                    const api::JobNetwork& network, std::string_view aspect, const char* kind,
                    const char* severity) {
  constexpr size_t kMostHosts = 64;
  const api::JobFinding told = jobs::to_message(shown);
  const std::string id = printable(job.id());
  Finding finding{.subjects = {std::string(aspect) + job.id()}};
  // An incident's summary is a title, where a job's is a sentence.
  std::string summary = told.summary();
  if (summary.ends_with('.')) summary.pop_back();
  constexpr std::string_view kTheJob = "The job";
  finding.describe(kind, severity,
                   summary.starts_with(kTheJob)
                       ? fmt::format("Job {}{}", id, summary.substr(kTheJob.size()))
                       : fmt::format("Job {}: {}", id, summary),
                   told.advice());
  api::Incident& incident = finding.description;
  std::set<uint32_t> ranks;
  std::set<std::string> hosts;
  for (const api::JobCulprit& it : told.culprits()) {
    if (it.has_rank()) ranks.insert(it.rank());
    if (hosts.size() < kMostHosts && hosts.insert(it.host()).second) {
      finding.add_suspect("host", it.host(), 1);
      finding.add_evidence(
          "rank", fmt::format("{} on {} {}.",
                              it.has_rank() ? fmt::format("Rank {}", it.rank()) : "A process",
                              it.host(), it.reason()));
    }
  }
  if (hosts.empty()) finding.add_suspect("job", id, 1);
  incident.mutable_culprit_ranks()->Assign(ranks.begin(), ranks.end());
  incident.add_affected_jobs(job.id());
  if (told.has_slowdown()) incident.set_slowdown(told.slowdown());
  incident.set_network(network.verdict().empty() ? "unknown" : network.verdict());
  for (const std::string& it : told.evidence()) finding.add_evidence("job", it);
  if (!network.summary().empty()) finding.add_evidence("network", network.summary());
  finding.add_evidence("coverage", told.coverage());
  return finding;
}

const LiveJob* running_job_of(const Evidence& evidence, const stored::Tracked& tracked,
                              std::string_view aspect) {
  const auto& jobs = evidence.jobs().jobs();
  const auto it = jobs.find(tracked.subjects(0).substr(aspect.size()));
  return it == jobs.end() || it->second.has_ended() ? nullptr : &it->second;
}

}  // namespace fabricscope::analyzer
