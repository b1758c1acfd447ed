#pragma once

#include <chrono>

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/logs/logged_job.h"

namespace fabricscope::jobs {

struct CompletionErrorOptions {
  // One pair cannot tell its two ends apart; a host in a ring has two neighbours.
  size_t least_peers = 2;
  // Of the pairs that timed out. Our choice: a few more time out as the job is torn down.
  double least_share = 0.75;
  // Eight tries of 4.096 us * 2^22, the longest NCCL_IB_TIMEOUT in common use, take 137 s.
  std::chrono::seconds first_traffic{180};
  // Calls are counted when queued, so a few prove no traffic. Our choice.
  uint64_t operations_under_way = 100;
};

// By position in `job.errors`: the host at the far end, or nothing if the logs do not name it.
// PyTorch's repeats of NCCL's errors are left out.
std::map<size_t, std::string> failed_peers(const LoggedJob& job);

// The `failed` finding of a job that has completion errors.
JobFinding explain_completion_errors(const LoggedJob& job,
                                     const CompletionErrorOptions& options = {});

}  // namespace fabricscope::jobs
