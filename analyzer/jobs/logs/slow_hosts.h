#pragma once

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/logs/logged_job.h"

namespace fabricscope::jobs {

struct SlowHostOptions {
  // With so many GPUs and ports on every host, using one port is worth a warning. Our choice: with
  // fewer, the others may well be for storage.
  size_t rails_expected_from = 4;
};

// Hosts that look like a slow network: on sockets, without GPUDirect, or short of rails. Each is a
// warning; the verdict is `slow_network` only where some hosts differ from the others.
JobFinding find_slow_hosts(const LoggedJob& job, const SlowHostOptions& options = {});

}  // namespace fabricscope::jobs
