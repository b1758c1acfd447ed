#pragma once

#include "analyzer/jobs/examiner.h"
#include "common/jobs/operation_table.h"

namespace fabricscope::jobs {

struct WhatIfOptions {
  // Over the ideal step. ByteDance's study (OSDI 2025) calls a job slow from here.
  double slow_job = 1.1;
  // What mending a rank or a link must gain for it to be named: half of the above.
  double worth_mending = 1.05;
  // Over the same stage of other replicas. Sound GPUs in the study's traces differ by under this.
  double slow_rank = 1.05;
  // Standard errors. Far out, because every rank is tried and sequence lengths have a long tail.
  double significance = 6;
  // Slow steps in a row, up to the last, that show a rank to have turned slow.
  size_t lasting_steps = 5;
  // Over like transfers. The table has no sizes, and a stage with embeddings may move twice as
  // much.
  double slow_transfer = 3;
  // The study discards traces whose replay is off by 5%; this allows for its simpler hops.
  double replay_error = 0.1;
};

// Replays a job's steps with one thing mended at a time, and says which of them costs it.
JobFinding explain_steps(OperationTable table, const WhatIfOptions& options = {});

}  // namespace fabricscope::jobs
