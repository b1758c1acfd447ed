#include "analyzer/jobs/finding_text.h"

#include <algorithm>
#include <array>

namespace fabricscope::jobs {
namespace {

constexpr int kSlowdownDigits = 4;

// A job that hangs is ended by a timeout, and that failure says less than the hang does.
auto weight_of(const JobFinding& finding) {
  const bool blames = !finding.culprits.empty();
  const bool is_aftermath = finding.verdict == Verdict::kFailed && !blames;
  Verdict rank = is_aftermath ? Verdict::kHang : finding.verdict;
  if (finding.troubling) rank = std::max(rank, Verdict::kHealthy);
  return std::tuple(rank, blames, finding.troubling, finding.verdict);
}

}  // namespace

const char* verdict_name(Verdict verdict) {
  constexpr std::array kNames = {"inconclusive", "healthy",   "workload_imbalance",
                                 "slow_network", "straggler", "hang",
                                 "failed"};
  return kNames.at(static_cast<size_t>(verdict));
}

void sort_findings(std::vector<JobFinding>& findings) {
  std::stable_sort(findings.begin(), findings.end(), [](const JobFinding& a, const JobFinding& b) {
    return weight_of(a) > weight_of(b);
  });
}

api::JobFinding to_message(const JobFinding& finding) {
  api::JobFinding entry;
  entry.set_verdict(verdict_name(finding.verdict));
  entry.set_summary(printable(finding.summary));
  entry.set_advice(printable(finding.advice));
  entry.set_coverage(printable(finding.coverage));
  if (finding.slowdown) entry.set_slowdown(round_to_digits(*finding.slowdown, kSlowdownDigits));
  for (const std::string& text : finding.evidence) entry.add_evidence(printable(text));
  for (const Culprit& it : finding.culprits) {
    api::JobCulprit& culprit = *entry.add_culprits();
    if (it.rank) culprit.set_rank(*it.rank);
    culprit.set_host(printable(it.host));
    culprit.set_reason(printable(it.reason));
  }
  return entry;
}

}  // namespace fabricscope::jobs
