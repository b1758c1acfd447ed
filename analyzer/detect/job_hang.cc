#include "analyzer/detect/job_hang.h"

#include "analyzer/detect/job_finding.h"
#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

constexpr std::string_view kProgressOfJob = "progress of job ";

}  // namespace

std::vector<Finding> JobHangDetector::detect(const Evidence& evidence) {
  // For a report that is being sent again.
  constexpr Duration kConfirmFor = 3s;
  std::vector<Finding> findings;
  for (const auto& [id, job] : evidence.jobs().jobs()) {
    if (job.has_ended() || !job.hang) continue;
    const char* severity = job.hang_is_certain ? "page" : "ticket";
    Finding& finding = findings.emplace_back(job_finding(job, *job.hang, fabric_->network_of(job),
                                                         kProgressOfJob, "job_hang", severity));
    finding.seen = {job.progress_at, evidence.now()};
    finding.confirm_for = kConfirmFor;
  }
  return findings;
}

// A culprit stays one though its agent has since fallen silent, and a page is sent once.
bool JobHangDetector::revise(const Evidence& /*evidence*/, const stored::Tracked& open,
                             Finding& finding) const {
  if (open.incident().base_severity() == "page") finding.description.set_base_severity("page");
  return finding.description.suspects(0).type() == "host" ||
         open.incident().suspects(0).type() != "host";
}

std::optional<std::string> JobHangDetector::recovered(const Evidence& evidence,
                                                      stored::Tracked& tracked) const {
  // Replayed from another point, the same operation may be dated a little differently.
  constexpr Duration kDatedWithin = 5s;
  const LiveJob* job = running_job_of(evidence, tracked, kProgressOfJob);
  if (job == nullptr) return "the job has ended";
  if (job->declared.suspended()) return "the job is suspended";
  if (job->at_rest) return "the job's processes have finished or stopped";
  if (job->progress_at > from_timestamp(tracked.incident().opened_at()) + kDatedWithin)
    return "the job is completing operations again";
  return std::nullopt;
}

}  // namespace fabricscope::analyzer
