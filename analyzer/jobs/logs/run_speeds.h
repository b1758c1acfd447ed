#pragma once

#include <vector>

#include "common/jobs/nccl_tests.h"

namespace fabricscope::jobs {

struct RunSpeedOptions {
  // Of two runs that differ, neither is the usual one.
  size_t least_runs = 3;
  // Smaller messages measure latency, which varies far more.
  uint64_t least_bytes = 1 << 20;
  // Shares of the usual bandwidth. A run above the first is never slow: on a sound cluster of ten
  // nodes none was under 0.96. One below the second always is. In between, the spread decides.
  double never_slow = 0.9;
  double always_slow = 0.5;
  double deviations = 3;
  // Like runs are uneven if the spread hides a run at this share, or the usual is this share of the
  // best. On the sound cluster the usual was 0.9 of the best.
  double uneven = 0.8;
};

// A run beside its like: the same test, message, model and numbers of GPUs and hosts, and
// among the hosts that runs link to its own if they have enough of those.
struct RunSpeed {
  uint64_t bytes = 0;  // the largest message that enough of them share; 0 if there is none
  double gb_per_s = 0;
  double usual_gb_per_s = 0;
  bool slow = false;
  bool uneven = false;       // so not being slow proves little
  bool other_hosts = false;  // its like include runs on other hosts
};

// One for each run. Only those that finished with the right values are compared.
std::vector<RunSpeed> compare_run_speeds(const std::vector<NcclTestRun>& runs,
                                         const RunSpeedOptions& options = {});

}  // namespace fabricscope::jobs
