#pragma once

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/hangs/waits.h"

namespace fabricscope::jobs {

struct HangOptions {
  // Several ranks without a dump are suspects only if they are less than this share of the job, and
  // the suspects no more than this many, which is above a rack of 72. Beyond that it is likelier
  // that the dumps were not all collected.
  double too_absent_share = 0.5;
  size_t most_absent_suspects = 128;
  // When so many times more ranks stayed out of a collective than wait, those who wait are the odd.
  size_t odd_one_out = 3;
  // Where the entries give no timeout: PyTorch's default for NCCL.
  int64_t default_timeout_ms = 600'000;
  size_t most_evidence = 12;  // lines of each kind, to fit a screen
};

// Follows the waits in one job's dumps, of which there is at least one, to the ranks at their root.
JobFinding diagnose_hang(RankDumps dumps, const ProcessGroups& groups,
                         const HangOptions& options = {});

}  // namespace fabricscope::jobs
