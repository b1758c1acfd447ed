#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"

namespace fabricscope::agent {

// Runs the program at `argv[0]` with no shell, and returns what it printed if it exits with 0. It
// is killed if it takes longer than `limit` or prints more than `most_bytes`.
Result<std::string> output_of(std::vector<std::string> argv, Duration limit, size_t most_bytes,
                              const std::stop_token& stop);

}  // namespace fabricscope::agent
