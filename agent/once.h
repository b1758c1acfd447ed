#pragma once

#include "agent/config.h"

namespace fabricscope::agent {

// Reads the host's NICs and the switches of the config once, and prints their counters as
// Prometheus text. What cannot be read is told on standard error. Returns the exit status.
int print_counters_once(const Config& config);

}  // namespace fabricscope::agent
