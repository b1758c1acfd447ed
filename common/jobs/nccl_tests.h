#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/jobs/job_file.h"

namespace fabricscope::jobs {

// One run of one of the programs of nccl-tests.
struct NcclTestRun {
  enum class End : uint8_t {
    kFinished,  // it printed its footer
    kStopped,   // it did not: it failed, hung or is still running
    kCut,       // the file is cut short, so there is no telling
  };
  struct Row {
    uint64_t bytes = 0;
    // What else makes two rows alike: the type, the reduction, and the marks by which collectives
    // differ, as old versions do not name the test.
    std::string kind;
    double bus_gb_per_s = 0;  // the mean of out-of-place and in-place
  };

  std::string test;                // "all_reduce_perf"; empty in old versions
  std::vector<std::string> hosts;  // sorted, each once; empty if it died before listing them
  uint32_t gpus = 0;
  uint32_t last_group = 0;  // above 0 if the GPUs were split into several communicators
  std::string gpu_model;
  std::vector<Row> rows;  // the largest few, largest first
  End end = End::kStopped;
  bool wrong_values = false;
  bool under_minimum = false;  // of bandwidth, as set by NCCL_TESTS_MIN_BW
  std::string error;           // the first, with the host that printed it
};

// The runs in the text or JSON output of nccl-tests; none if the file is something else. Fails if
// it is that JSON and cannot be parsed. The environment in the JSON is never read.
Result<std::vector<NcclTestRun>> read_nccl_tests(const JobFile& file);

}  // namespace fabricscope::jobs
