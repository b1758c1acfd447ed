#pragma once

#include <deque>
#include <map>

#include "analyzer/jobs/stragglers/recording.h"
#include "proto/job_signals.pb.h"

namespace fabricscope::analyzer {

struct JobProcess {
  // Its part in one group's operations of one type.
  struct Place {
    uint32_t group = 0;
    uint32_t type = 0;
    uint32_t rank = 0;
    uint32_t ranks = 0;
    uint32_t hosts = 0;
    bool synchronizing = false;
    // The process's own number, or one more where it drives several GPUs of the group.
    uint32_t member = 0;
    std::optional<uint64_t> sequence;  // the last that it completed
    uint64_t first_sequence = 0;
    Time first_at;
    uint64_t most_lost = 0;  // records in a row, while its agent missed nothing
  };

  bool is_visible() const { return state != wire::ProcessReport::STATE_UNKNOWN; }
  bool is_over() const {
    return state == wire::ProcessReport::STATE_EXITED ||
           state == wire::ProcessReport::STATE_FINISHED;
  }

  uint32_t host = 0;
  uint32_t pid = 0;
  std::optional<uint32_t> rank;
  wire::ProcessReport::State state = wire::ProcessReport::STATE_UNKNOWN;
  Time state_since;
  Time reported_at;
  Time progress_at;  // of its last operation
  std::vector<Place> places;
};

// One job's processes, numbered from 0 as they are first reported, and the names that they use.
class JobProcesses {
 public:
  // Returns its number.
  uint32_t take(const std::string& host, const wire::ProcessReport& report, Time at);
  // A process that has too many forgets its oldest.
  JobProcess::Place& place_of(uint32_t process, const wire::Timings& timings);

  void note_progress(uint32_t process, Time first_end, Time last_end);
  // What NCCL's log says of a process's place in a communicator.
  void note_identity(const std::string& host, uint32_t pid,
                     const wire::LogEvent::Identity& identity);

  JobProcess& operator[](uint32_t process) { return processes_[process]; }
  const JobProcess& operator[](uint32_t process) const { return processes_[process]; }
  const std::deque<JobProcess>& all() const { return processes_; }
  const jobs::NameNumbers& names() const { return names_; }
  const std::string& host_of(uint32_t process) const {
    return names_.name(processes_[process].host);
  }
  // The processes and places that it has had, which bound its memory.
  size_t size() const { return processes_.size() + places_; }

  // Finds those that have completed an operation `since` then, or have been seen stopped. The job
  // has gone on without those that stopped or ended before `outlived`, or before another began.
  void count_active(Time since, Time outlived, size_t job_hosts);
  const std::vector<uint32_t>& active() const { return active_; }
  size_t active_hosts() const { return active_hosts_; }
  // That the job has at least.
  size_t ranks() const { return std::max<size_t>(largest_group_, active_.size()); }
  jobs::Recording::Process named(uint32_t process) const;

 private:
  struct Identity {
    uint32_t ranks = 0;            // of its largest communicator
    std::optional<uint32_t> rank;  // none if it has several
  };

  uint32_t number_of(uint32_t host, uint32_t pid, uint32_t other);

  jobs::NameNumbers names_;
  std::map<std::tuple<uint32_t, uint32_t, uint32_t>, uint32_t> numbers_;
  std::deque<JobProcess> processes_;
  std::map<std::pair<uint32_t, uint32_t>, Identity> identities_;  // by host and pid
  Time newest_began_at_;
  size_t places_ = 0;
  std::vector<uint32_t> active_;
  size_t active_hosts_ = 0;
  size_t job_hosts_ = 0;
  uint32_t largest_group_ = 0;
};

inline bool are_steps(const wire::Timings& timings) { return timings.type() == "step"; }

}  // namespace fabricscope::analyzer
