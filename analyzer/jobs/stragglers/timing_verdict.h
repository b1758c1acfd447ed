#pragma once

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/stragglers/collective_series.h"

namespace fabricscope::jobs {

enum class TimingCause : uint8_t {
  kTooLittle,    // too few operations that two members both reported
  kUnseenRanks,  // nothing wrong among those that were heard from
  kUntraced,     // some are late, but may be waiting for something that is not reported
  kNone,
  kPauses,
  kMovingWork,
  kHeavyPart,  // the same many ranks are always late, as a heavy pipeline stage is
  kSlowTransfer,
  kSlowProcess,
};

struct TimingVerdict {
  struct Late {
    uint32_t process = 0;
    double share = 0;  // of the time that its peers spend waiting for it
  };
  struct SlowTransfer {
    CompletedOperation operation;  // its group, type, size and present duration
    double usual_s = 0;
    double share = 0;  // of the job's time that it costs
    std::vector<uint32_t> processes;
  };

  struct Transfer {
    uint32_t group = 0;
    uint32_t type = 0;
    uint64_t bytes = 0;
    double seconds = 0;
  };

  Verdict verdict() const;

  TimingCause cause = TimingCause::kTooLittle;
  // Worst first. Only with kSlowProcess are they to blame.
  std::vector<Late> late;
  size_t held_up = 0;  // late only because they wait elsewhere
  std::vector<SlowTransfer> slow_transfers;
  std::vector<Transfer> transfers;  // slow or not
  // Every group's members are all heard from, and some transfers have a past to compare with.
  bool transfers_compared = false;
  // The time taken over what it would be with the cause removed.
  std::optional<double> slowdown;
  // The cause and the slowdown, were no transfer slow.
  std::pair<TimingCause, std::optional<double>> but_for_transfers;
};

TimingVerdict judge_timings(const std::vector<SeriesSummary>& series, const TimingOptions& options);

}  // namespace fabricscope::jobs
