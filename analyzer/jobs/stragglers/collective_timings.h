#pragma once

#include "analyzer/jobs/stragglers/collective_series.h"
#include "analyzer/jobs/stragglers/timing_verdict.h"

namespace fabricscope::jobs {

// Follows the durations of one job's collectives, in memory that does not grow with time, and says
// at any moment who or what holds the job back. `now` is the caller's one clock, and only places an
// operation in a round: no two hosts' clocks are ever compared.
class CollectiveTimings {
 public:
  explicit CollectiveTimings(const TimingOptions& options = {}) : options_(options) {}

  // Reports may be lost, repeated, or out of order by up to the options' patience.
  void add(const CompletedOperation& operation, Time now);
  TimingVerdict verdict(Time now);
  // For a job whose step is learnt as it runs. Rounds already kept stay as they are.
  void set_round(Duration round, Duration patience) {
    options_.round = round;
    options_.patience = patience;
  }
  // Reports turned away by the bound on memory.
  uint64_t refused() const { return refused_; }

 private:
  TimingOptions options_;
  // By group and type, or by process and type for what is not synchronizing.
  std::unordered_map<uint64_t, CollectiveSeries> series_;
  size_t memberships_ = 0;
  uint64_t refused_ = 0;
};

}  // namespace fabricscope::jobs
