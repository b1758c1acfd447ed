#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/jobs/process_info.h"
#include "agent/jobs/standing_events.h"
#include "agent/jobs/timing_series.h"
#include "common/base/result.h"
#include "common/jobs/inspector_line.h"

namespace fabricscope::api {
class Step;
}

namespace fabricscope::agent {

// What a file tells of the process that wrote a line.
struct LineSource {
  std::string job;  // from its path, or empty
  uint32_t pid = 0;
  // Another host or a pod, whose pids mean nothing here. Empty for this host.
  std::string other_host;
  Time written_by;  // when it was read, or for old content the file's last change
};

// The processes of jobs on this host, and what is yet to be reported of them. It has no thread and
// no clock, and reads only procfs.
class JobWatch {
 public:
  static constexpr Duration kReportInterval = 2s;
  static constexpr Duration kRestateInterval = 60s;
  // A process that cannot be seen is followed until it has been silent for so long, which is three
  // times PyTorch's timeout for NCCL.
  static constexpr Duration kLongestSilence = 30min;
  static constexpr size_t kMostProcesses = 512;

  struct Counts {
    uint64_t steps = 0;
    uint64_t operations = 0;
    uint64_t events = 0;
    uint64_t thinned = 0;
    uint64_t refused = 0;  // for want of room
  };

  JobWatch(std::string agent, ProcessFiles files, Time now)
      : agent_(std::move(agent)), files_(std::move(files)), following_since_(now) {}

  // `step` has passed check_step. It fails if there is no room for another process.
  Result<> add_step(Time now, const api::Step& step);
  void add_operation(Time now, const LineSource& source, const jobs::InspectorRecord& record);
  // An operation from before the agent started. If its process still runs, its silence is reported.
  void note_timed_before(Time now, const LineSource& source);
  void add_event(Time now, const LineSource& source, wire::LogEvent event);
  // All of the host's, by pid.
  void set_queue_pairs(Time now, const std::map<uint32_t, std::vector<wire::QueuePair>>& pairs);
  // None if they cannot be read.
  void set_gpus(std::vector<wire::GpuReport> gpus);
  // An empty `problem` ends that of `source`.
  void set_problem(const std::string& source, const std::string& problem);
  // Something that it follows was lost. What stands will be said again.
  void note_loss(Time now);

  // Call every kReportInterval. There is a report if there is news, and always while a process that
  // has given timings is alive, so that its silence can be told from the agent's.
  std::optional<wire::JobReport> cut(Time now);

  bool follows(const std::string& job) const;
  size_t processes() const { return processes_.size(); }
  size_t queue_pairs() const;
  size_t gpus() const { return gpus_read_; }
  const Counts& counts() const { return counts_; }

 private:
  using State = wire::ProcessReport::State;

  struct Process {
    std::string job;
    uint32_t pid = 0;
    std::optional<uint32_t> rank;
    std::optional<Duration> started;  // if it has been seen in procfs
    State state = wire::ProcessReport::STATE_UNKNOWN;
    Time state_since;
    Time heard_at;
    Time named_at;          // when a path last gave its job
    bool owns_pid = false;  // it is known to call itself by this host's pid
    bool timed = false;
    bool finished = false;
    bool changed = true;
    std::map<std::pair<std::string, std::string>, TimingSeries> series;  // by group and type
    std::vector<wire::QueuePair> queue_pairs;
    StandingEvents events;
    bool logs = false;

    bool has_exited() const { return state == wire::ProcessReport::STATE_EXITED; }
  };
  // The pid, and unless the process was found in procfs, whatever else tells it from others.
  using Key = std::pair<uint32_t, std::string>;

  Process* find_visible(Time now, uint32_t pid, Time alive_by);
  Process* find_claimed(Time now, uint32_t pid, Time alive_by);
  Process* find_process(Time now, const LineSource& source, const std::string& distinction = "");
  Process* admit(Time now, const Key& key, size_t most);
  void add_timing(Process& process, const wire::Timings& heading, const TimedOperation& operation);
  void look_at(Time now, Process& process) const;
  void report_process(Time now, Process& process, bool restates, wire::JobReport& report);
  void forget_the_gone(Time now);

  std::string agent_;
  ProcessFiles files_;
  std::map<Key, Process> processes_;
  std::vector<wire::GpuReport> gpus_;
  size_t gpus_read_ = 0;
  std::map<std::string, std::string> problems_;
  Time following_since_;
  Time restate_at_;
  Time full_until_;
  bool knows_queue_pairs_ = false;
  bool queue_pairs_changed_ = false;
  bool gpus_changed_ = false;
  Counts counts_;
};

}  // namespace fabricscope::agent
