#pragma once

#include <set>
#include <unordered_map>

#include "analyzer/jobs/stragglers/collective_timings.h"
#include "analyzer/live_jobs/job_processes.h"
#include "analyzer/live_jobs/live_job.h"

namespace fabricscope::analyzer {

// Says from a running job's steps or collectives who or what holds it back.
class JobPace {
 public:
  JobPace();

  // Takes what is new in `timings`, and adds to `ends` when each of those operations ended.
  // Nothing of the process has been missed since `watched_since`.
  void add(JobProcesses& processes, uint32_t process, const wire::Timings& timings, Time cut_at,
           Time watched_since, std::vector<Time>& ends);
  // Sets what `job` says of its pace and its transfers.
  void judge(Time now, const JobProcesses& processes, LiveJob& job);
  // About a step, or a second if steps are shorter.
  Duration round() const { return round_; }

 private:
  struct Stepper {
    uint32_t process = 0;
    std::optional<uint64_t> step;  // the last, by its own count
    uint64_t offset = 0;           // from that count to one that never starts over
    Time cut_at;
    double silent_s = 0;   // in steps with no communication, as while gradients accumulate
    double compute_s = 0;  // in a step of its present work
    size_t unlike = 0;     // steps in a row that are far from that
  };
  // Of a series whose operations come in bursts, as they do once in a long step.
  struct Bursts {
    uint64_t sequence = 0;
    Time last_at;
    Time burst_at;
    std::vector<double> periods_s;
  };

  void forget_steps();
  Stepper& stepper_of(const wire::Timings& timings, uint32_t process, Time cut_at);
  void add_step(Stepper& stepper, jobs::CompletedOperation operation, double seconds, Time end);
  void note_work(Stepper& stepper, double compute_s, double step_s, Time end);
  void add_collective(const jobs::CompletedOperation& operation, bool is_first, Time end);
  void note_end(Time end);
  std::optional<uint64_t> count_step(Stepper& stepper, uint64_t step, Time cut_at);
  void note_step(uint64_t sequence, double seconds);
  void note_collective(const jobs::CompletedOperation& operation, Time end);
  void fit_round(Time now);
  jobs::TimingVerdict judge_steps(Time now);
  void confirm_late(jobs::TimingVerdict& verdict);
  void describe_steps(const jobs::TimingVerdict& verdict, jobs::JobFinding& finding) const;
  void set_transfers(const jobs::TimingVerdict& verdict, const JobProcesses& processes,
                     LiveJob& job) const;
  void date_trouble(Time now, LiveJob& job);

  // Apart, as a step's time in communication is the sum of its collectives'.
  jobs::CollectiveTimings steps_;
  jobs::CollectiveTimings collectives_;
  bool has_collectives_ = false;
  Duration round_ = 1s;
  std::map<std::pair<uint32_t, uint32_t>, Bursts> bursts_;  // by group and type

  std::unordered_map<uint32_t, Stepper> steppers_;  // by rank, which outlasts a restart
  uint32_t step_ranks_ = 0;
  bool steps_communicate_ = false;
  size_t on_other_work_ = 0;  // ranks, of late
  Time other_work_at_;
  uint64_t step_offset_ = 0;
  Time started_over_at_;
  uint64_t last_step_ = 0;
  std::vector<double> steps_s_;  // the latest
  double best_step_s_ = 0;

  std::set<uint32_t> late_;  // processes to blame at the last tick
  Time last_end_;
  Time resumed_at_;  // from a pause that began in trouble

  // When each was last seen, and since when it had been.
  std::pair<Time, Time> straggling_;
  std::pair<Time, Time> slow_transfers_;
};

}  // namespace fabricscope::analyzer
