#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"

namespace fabricscope {

// Runs the program `argv[0]` with no shell, and returns what it printed if it exits with 0. It is
// killed, with its children, if it takes longer than `limit` or prints more than `most_bytes`.
// `settings` are NAME=VALUE, in place of what our own environment says.
Result<std::string> output_of(std::vector<std::string> argv, Duration limit, size_t most_bytes,
                              const std::stop_token& stop,
                              const std::vector<std::string>& settings = {});

}  // namespace fabricscope
