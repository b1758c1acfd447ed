#pragma once

#include "common/base/time.h"
#include "proto/agent.pb.h"

namespace fabricscope::agent {

// Whether it tells of anything but delivered probes, paths and quiet ports.
bool has_trouble(const wire::Report& report);

// Moves every time in it, though to no earlier than 1970.
void shift_times(wire::Report& report, Duration by);

}  // namespace fabricscope::agent
