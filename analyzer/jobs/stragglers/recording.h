#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/stragglers/timing_verdict.h"

namespace fabricscope::jobs {

// Gives each name a number, from 1.
class NameNumbers {
 public:
  uint32_t number(std::string_view name);
  const std::string& name(uint32_t number) const { return names_[number - 1]; }

 private:
  std::map<std::string, uint32_t, std::less<>> numbers_;
  std::vector<std::string> names_;
};

// Whether no member can end an NCCL operation of this name before all have begun it.
bool synchronizes(std::string_view operation);

// The operations of one run of a job, read from files.
struct Recording {
  struct Process {
    std::optional<uint32_t> rank;
    std::string host;
    std::string name;  // "rank 3", "pid 71 on gpu-2"
  };

  std::vector<CompletedOperation> operations;
  std::map<uint32_t, Process> processes;
  std::optional<Duration> elapsed;
  size_t steps = 0;   // 0 if it is not known
  bool whole = true;  // no process is known to be missing
};

using ProcessNamer = std::function<Recording::Process(uint32_t process)>;

// A verdict in words, but for its slow transfers. Costs are given only if it is `timed`.
JobFinding explain_timings(const TimingVerdict& verdict, const ProcessNamer& named, bool timed);
// Adds the first few to its evidence.
void describe_transfers(const TimingVerdict& verdict, const ProcessNamer& named,
                        const NameNumbers& names, JobFinding& finding);

// Plays it to a CollectiveTimings, and puts the gravest verdict in words. Groups and types are
// numbered by `names`.
JobFinding explain_recording(Recording recording, const NameNumbers& names);

}  // namespace fabricscope::jobs
