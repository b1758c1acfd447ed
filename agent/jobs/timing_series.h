#pragma once

#include <optional>
#include <vector>

#include "common/base/time.h"
#include "proto/job_signals.pb.h"

namespace fabricscope::agent {

struct TimedOperation {
  uint64_t sequence = 0;
  uint64_t bytes = 0;
  Duration duration{};
  std::optional<Duration> whole_step;
  Time seen_at;
};

// The operations of one type in one group that a process has completed since the last report. Of
// too many it keeps the latest, which shows progress, and those whose sequence numbers have the
// least hashes. So members that saw different stretches still keep mostly the same ones.
class TimingSeries {
 public:
  static constexpr size_t kMostKept = 48;

  // `heading` has no columns.
  explicit TimingSeries(wire::Timings heading) : heading_(std::move(heading)) {}

  void add(const TimedOperation& operation);
  wire::Timings report(Time now) const;

 private:
  // Steps are in the order of their coming, as their count may start over. Others go by sequence.
  struct Entry {
    uint64_t order = 0;
    TimedOperation operation;
  };

  wire::Timings heading_;
  std::vector<Entry> sample_;  // a heap, with the greatest hash on top
  Entry latest_;
  uint32_t added_ = 0;
};

}  // namespace fabricscope::agent
