#pragma once

#include "analyzer/live_jobs/job_log.h"
#include "analyzer/live_jobs/job_pace.h"
#include "analyzer/live_jobs/job_progress.h"

namespace fabricscope::analyzer {

// The source of a job that only its own processes name.
inline constexpr std::string_view kNamedByAgents = "agents";

inline bool is_declared(const LiveJob& job) { return job.declared.source() != kNamedByAgents; }

// All that agents have said of one job, and the findings that come of it.
class JobSignals {
 public:
  struct Moment {
    Time now;
    Time listening_since;
    const JobHosts& hosts;
    const std::vector<const JobHosts::value_type*>& with_gpu_trouble;
  };

  void add(const std::string& host, const wire::ProcessReport& report, Time cut_at,
           Time watched_since);
  // As JobLog::add.
  void add(const wire::LogEvent& event, const std::string& host, Time at, bool dated);
  void judge(const Moment& moment, LiveJob& job);

  // Whether a job that only its processes name is over, as they all are or have fallen silent.
  bool is_over(const Moment& moment, const LiveJob& job) const;
  size_t size() const { return processes_.size() + log_.size(); }

 private:
  JobProcesses processes_;
  JobPace pace_;
  JobProgress progress_;
  JobLog log_;
  Time suspended_at_;  // last
};

}  // namespace fabricscope::analyzer
