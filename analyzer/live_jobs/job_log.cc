#include "analyzer/live_jobs/job_log.h"

#include <fmt/core.h>

#include "analyzer/jobs/logs/completion_errors.h"
#include "analyzer/jobs/logs/log_finding.h"
#include "common/base/text.h"
#include "common/jobs/log_event.h"

namespace fabricscope::analyzer {

bool JobLog::is_trouble(const wire::LogEvent& event) {
  return event.has_completion_error() || event.has_async_event() || event.has_warning() ||
         event.has_timeout();
}

void JobLog::add(const wire::LogEvent& event, const std::string& host, Time at, bool dated) {
  // The first errors tell the most. NCCL opens at most 64 channels to each of a few peers.
  constexpr size_t kMostErrors = 1024;
  constexpr uint32_t kMostRepeats = 1024;
  // Hosts are compared once the rest have had time to say the same.
  constexpr Duration kSetUpWithin = 4s;
  if (is_trouble(event) && at < forgotten_before_) return;
  if (event.has_completion_error() && errors_at_.size() >= kMostErrors) return;
  if (event.has_call_count()) {
    logged_.operations = std::max(logged_.operations, event.call_count());
    return;
  }
  wire::LogEvent what = event;
  what.set_host(host);
  what.clear_job();
  what.clear_at_us();
  what.clear_count();
  uint32_t& counted = counts_[stable_hash(what.SerializeAsString())];
  const uint32_t count =
      std::clamp<uint32_t>(event.count(), 1, event.has_connection() ? kMostRepeats : 1);
  if (count <= counted) return;

  what.set_at_us(to_micros(at));
  jobs::NcclMessage message = jobs::from_event(what);
  if (!dated) message.time.reset();
  // What the job itself printed is not sent, so no error is known to follow straight on set-up.
  logged_.add_other_line();
  for (; counted < count; ++counted) logged_.add(message);
  errors_at_.resize(logged_.errors.size(), at);
  if (is_trouble(event)) trouble_at_ = std::max(trouble_at_, at);
  judge_at_ = std::min(judge_at_, is_trouble(event) ? at : at + kSetUpWithin);
}

void JobLog::forget_trouble_before(Time time) {
  if (trouble_at_ == Time() || trouble_at_ >= time) return;
  forgotten_before_ = time;
  trouble_at_ = judge_at_ = Time();
  logged_.forget_failures();
  errors_at_.clear();
}

void JobLog::judge(Time now, LiveJob& job) {
  if (now < judge_at_) return;
  judge_at_ = Time::max();
  // A job that has been timed is past its first traffic.
  if (job.progress_at != Time()) {
    logged_.operations =
        std::max(logged_.operations, jobs::CompletionErrorOptions().operations_under_way);
  }
  finding_ = jobs::explain_logged_job(logged_);
  const jobs::LoggedJob::Ranks ranks = logged_.ranks();
  finding_->coverage =
      fmt::format("NCCL's lines from {}; {}.", count_of(logged_.hosts.size(), "named host"),
                  ranks.size == 0 ? "none gives the job's size"
                                  : fmt::format("{} of {} ranks", ranks.seen, ranks.size));
  job.errors.clear();
  for (const auto& [at, peer] : jobs::failed_peers(logged_))
    job.errors.push_back({errors_at_[at], logged_.errors[at].error, peer});
  std::stable_sort(job.errors.begin(), job.errors.end(),
                   [](const auto& a, const auto& b) { return a.at < b.at; });
}

}  // namespace fabricscope::analyzer
