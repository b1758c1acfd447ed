#pragma once

#include <set>

#include "analyzer/jobs/examiner.h"
#include "common/base/text.h"
#include "proto/jobs.pb.h"

namespace fabricscope::jobs {

const char* verdict_name(Verdict verdict);

// The gravest first.
void sort_findings(std::vector<JobFinding>& findings);

api::JobFinding to_message(const JobFinding& finding);

// Gives a JobDiagnosis or a JobView these findings, of which there is at least one, and the verdict
// of the first. The others may be of other jobs, whose ranks mean something else.
template <class Answer>
void set_findings(const std::vector<JobFinding>& findings, Answer& answer) {
  for (const JobFinding& finding : findings) {
    *answer.add_findings() = to_message(finding);
    for (const std::string& text : finding.warnings) answer.add_warnings(printable(text));
  }
  const api::JobFinding& first = answer.findings(0);
  answer.set_verdict(first.verdict());
  answer.set_summary(first.summary());
  answer.set_advice(first.advice());
  answer.mutable_slowdown()->set_null_value(google::protobuf::NULL_VALUE);
  if (first.has_slowdown()) answer.mutable_slowdown()->set_number_value(first.slowdown());
  std::set<uint32_t> ranks;
  std::set<std::string> hosts = {""};
  for (const api::JobCulprit& it : first.culprits()) {
    if (it.has_rank()) ranks.insert(it.rank());
    if (hosts.insert(it.host()).second) answer.add_culprit_hosts(it.host());
  }
  answer.mutable_culprit_ranks()->Assign(ranks.begin(), ranks.end());
}

}  // namespace fabricscope::jobs
