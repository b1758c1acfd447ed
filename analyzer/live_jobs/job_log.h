#pragma once

#include <unordered_map>

#include "analyzer/jobs/logs/logged_job.h"
#include "analyzer/live_jobs/live_job.h"

namespace fabricscope::analyzer {

// What a running job's NCCL log has said, from events that may each come many times.
class JobLog {
 public:
  // `host` is the topology's name for the one that wrote it. `dated` is false if `at` is only its
  // file's last change.
  void add(const wire::LogEvent& event, const std::string& host, Time at, bool dated);
  // Forgets its failures, and takes no more, from before then.
  void forget_trouble_before(Time time);
  // Sets the job's errors, and its finding if it has a log.
  void judge(Time now, LiveJob& job);

  const std::optional<jobs::JobFinding>& finding() const { return finding_; }
  size_t size() const { return counts_.size(); }

  // Whether it tells of something going wrong, rather than of how a process is set up.
  static bool is_trouble(const wire::LogEvent& event);

 private:
  jobs::LoggedJob logged_;
  std::unordered_map<uint64_t, uint32_t> counts_;  // by a hash of all but the count and the time
  std::vector<Time> errors_at_;                    // of `logged_.errors`
  Time trouble_at_;
  Time forgotten_before_;
  Time judge_at_ = Time::max();
  std::optional<jobs::JobFinding> finding_;
};

}  // namespace fabricscope::analyzer
