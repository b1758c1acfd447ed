#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/jobs/job_file.h"

namespace fabricscope::jobs {

// What a PyTorch profiler trace says of one rank's communication. Times count from the file's own
// origin, which differs between versions and hosts: compare them only within a trace.
struct KinetoTrace {
  struct Kernel {
    std::string operation;  // "AllReduce", "SendRecv"
    std::string group;      // empty in older traces, which give no sizes either
    uint32_t group_size = 0;
    uint64_t elements = 0;
    double start_us = 0;
    double duration_us = 0;  // includes the wait for peers
  };
  struct Step {
    uint32_t number = 0;
    double start_us = 0;
    double duration_us = 0;
  };

  double origin_s = 0;  // since 1970, on its host's clock
  std::optional<uint32_t> rank;
  uint32_t world_size = 0;      // 0 if it is not given
  std::string host;             // in newer traces
  std::vector<Kernel> kernels;  // NCCL's, in order of their start
  std::vector<Step> steps;      // likewise
};

// Nothing if it is some other kind of file.
Result<std::optional<KinetoTrace>> read_kineto_trace(const JobFile& file);

}  // namespace fabricscope::jobs
