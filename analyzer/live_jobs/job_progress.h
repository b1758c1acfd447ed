#pragma once

#include <array>

#include "analyzer/live_jobs/job_hosts.h"
#include "analyzer/live_jobs/job_processes.h"
#include "analyzer/live_jobs/live_job.h"

namespace fabricscope::analyzer {

// All are our choice, and well within the 10 minutes after which PyTorch's watchdog ends a job.
struct LiveHangOptions {
  // A silence is a hang when it is so many times the job's longest, and at least this long.
  int times_longest = 3;
  Duration least_silence = 60s;
  // A process that is stopped or gone while the rest wait needs no more than this.
  Duration least_with_cause = 15s;
  // Ranks that are only behind may be writing their part of a first checkpoint for this long.
  Duration longest_checkpoint = 5min;
  // Operations, a second or more apart, that it takes to know a job's rhythm. Many end together.
  size_t least_operations = 5;
  // The longest pause is remembered for between this and twice this.
  Duration pauses_kept = 6h;
};

// Learns how long a job goes without completing an operation, and tells when it has hung.
class JobProgress {
 public:
  // `watched_since` leaves out of a pause the time in which it would not have been seen to end.
  void add(Time end, Time watched_since);
  Time at() const { return at_; }
  bool knows_rhythm() const { return operations_ >= options_.least_operations; }
  // Processes that have completed nothing since then are no longer part of the job.
  Time active_since(Duration step) const { return at_ - beyond_pauses(lead(step)); }
  // Nor are those that stopped or ended before then.
  Time outlived_before(Duration step) const { return at_ - lead(step); }
  // How long a silence it takes to be a hang, if no process shows a cause.
  Duration allowed_silence() const { return beyond_pauses(options_.least_silence); }

  // Sets what `job` says of its progress. No silence counts before `watched_since`.
  void judge(Time now, Time watched_since, Duration step, const JobProcesses& processes,
             const JobHosts& hosts, LiveJob& job);

 private:
  // For how long a job may go on before it needs a given rank.
  Duration lead(Duration step) const { return std::max(options_.least_with_cause, 2 * step); }
  Duration longest_pause() const { return std::max(longest_[0], longest_[1]); }
  Duration beyond_pauses(Duration least) const {
    return std::max(least, options_.times_longest * longest_pause());
  }

  LiveHangOptions options_;
  Time at_;
  size_t operations_ = 0;
  Time counted_at_;  // the last of those
  Time halted_at_;   // when a silence last had a known cause, and so was no pause of the job's own
  std::array<Duration, 2> longest_{};  // of late, and before that
  Time longest_since_;
};

}  // namespace fabricscope::analyzer
