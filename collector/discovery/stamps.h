#pragma once

#include "common/base/time.h"

namespace fabricscope::collector {

// Seconds since 1970. A large fabric's sightings hold millions.
using Stamp = uint32_t;

constexpr Stamp stamp_of(Time time) {
  return static_cast<Stamp>(
      std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count());
}

}  // namespace fabricscope::collector
