#include "analyzer/job_history/job_view.h"

#include <fmt/core.h>

#include "analyzer/jobs/finding_text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

void set_no_findings(api::JobView& view, const std::string& summary) {
  view.set_verdict(jobs::verdict_name(jobs::Verdict::kInconclusive));
  view.set_summary(summary);
  view.mutable_slowdown()->set_null_value(google::protobuf::NULL_VALUE);
}

const char* state_of_job(const LiveJob& job) {
  if (job.has_ended()) return "ended";
  return job.declared.suspended() ? "suspended" : "running";
}

}  // namespace

api::JobView view_of(const LiveJob& job, const api::JobNetwork& network, Time now) {
  api::JobView view;
  view.set_id(job.id());
  view.set_name(job.declared.name());
  view.set_user(job.declared.user());
  view.set_source(job.declared.source());
  view.set_state(state_of_job(job));
  *view.mutable_started_at() = to_timestamp(from_micros(job.declared.started_us()));
  if (job.has_ended())
    *view.mutable_ended_at() = to_timestamp(from_micros(job.declared.ended_us()));
  view.mutable_hosts()->Assign(job.hosts.begin(), job.hosts.end());
  *view.mutable_at() = to_timestamp(now);
  if (job.findings.empty()) {
    set_no_findings(view, "The job gives no timings or logs, so only its network can be judged.");
  } else {
    jobs::set_findings(job.findings, view);
  }
  *view.mutable_fabric() = network;
  if (network.verdict().empty()) view.mutable_fabric()->set_verdict("unknown");
  view.set_network(view.fabric().verdict());

  // What a job's own signals advise of its network is a guess beside a located fault.
  const bool has_culprits = !view.culprit_ranks().empty() || !view.culprit_hosts().empty();
  if (view.network() == "implicated" && !network.incidents().empty()) {
    view.set_advice(fmt::format("{}`fabricscope explain {}` says what to mend in the network.",
                                has_culprits ? view.advice() + " " : "", network.incidents(0)));
  }
  return view;
}

void forget_diagnosis(api::JobView& view, const std::string& why) {
  view.clear_advice();
  view.clear_culprit_ranks();
  view.clear_culprit_hosts();
  view.clear_findings();
  view.clear_warnings();
  view.clear_fabric();
  set_no_findings(view, why);
  view.set_network("unknown");
  view.mutable_fabric()->set_verdict("unknown");
}

}  // namespace fabricscope::analyzer
