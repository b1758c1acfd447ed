#include "analyzer/jobs/logs/log_finding.h"

#include "analyzer/jobs/logs/completion_errors.h"
#include "analyzer/jobs/logs/slow_hosts.h"
#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

// Quotes a few hosts' own troubles. Returns the first that ends a process, or nothing.
std::string add_nccl_warnings(const LoggedJob& job, JobFinding& finding) {
  constexpr size_t kShown = 3;
  std::string fatal;
  size_t faults = 0;
  size_t quotes = 0;
  for (const auto& [name, host] : job.hosts) {
    if (!host.port_fault.empty() && faults++ < kShown) {
      finding.warnings.push_back(fmt::format("{} logged {}.", name, host.port_fault));
    }
    const std::string& text = host.fatal.empty() ? host.warning : host.fatal;
    if (text.empty()) continue;
    const std::string quote = fmt::format("{} logged \"{}\".", name, text);
    const bool first_fatal = fatal.empty() && !host.fatal.empty();
    if (first_fatal) fatal = quote;
    if (quotes++ < kShown || first_fatal) finding.evidence.push_back(quote);
  }
  if (faults > kShown)
    finding.warnings.push_back(
        fmt::format("{} hosts logged a port or an adapter going down.", faults));
  return fatal;
}

}  // namespace

JobFinding explain_logged_job(const LoggedJob& job) {
  JobFinding finding = find_slow_hosts(job);
  // What stopped the job comes before what slowed it.
  const auto overrule = [&finding](Verdict verdict, std::string summary, std::string advice) {
    finding.verdict = verdict;
    finding.summary = std::move(summary);
    finding.advice = std::move(advice);
    finding.culprits.clear();
  };
  const std::string fatal = add_nccl_warnings(job, finding);
  if (job.first_timeout) {
    const std::vector<uint32_t> ranks(job.timed_out_ranks.begin(), job.timed_out_ranks.end());
    finding.evidence.push_back(fmt::format("PyTorch's watchdog timed out{}, first in {} number {}.",
                                           ranks.empty() ? "" : " on " + ranks_text(ranks),
                                           job.first_timeout->operation,
                                           job.first_timeout->sequence));
  }
  if (!job.errors.empty()) {
    JobFinding failure = explain_completion_errors(job);
    overrule(failure.verdict, failure.summary, failure.advice);
    finding.culprits = std::move(failure.culprits);
    finding.evidence.insert(finding.evidence.begin(), failure.evidence.begin(),
                            failure.evidence.end());
  } else if (!fatal.empty()) {
    overrule(
        Verdict::kFailed, fatal,
        "No connection timed out, so nothing points to a path. Look at that host's GPU, adapter "
        "and kernel log, and at the job's own use of memory, before draining it.");
  } else if (job.first_timeout) {
    overrule(Verdict::kHang, "A collective timed out, and NCCL logged no RDMA error.",
             "Do not drain the ranks that report it: they were waiting. Flight recorder dumps show "
             "for whom.");
  } else if (finding.verdict == Verdict::kInconclusive) {
    finding.summary =
        "NCCL's log shows no failure and singles out no host, but a log of "
        "start-up cannot show that a job ran well.";
    finding.advice = "Do not drain anything on this evidence.";
  }
  return finding;
}

}  // namespace fabricscope::jobs
