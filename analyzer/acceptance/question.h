#pragma once

#include <optional>

#include "common/base/time.h"

namespace fabricscope::acceptance {

// By then the probes and the counters of a moment have been reported, from every device.
inline constexpr Duration kSettledAfter = 20s;

// What is asked about some cables. Times are the analyzer's.
struct Question {
  bool uplinks = true;
  // Counted periods that end after this, and incidents that have been resolved since.
  std::optional<Time> since;
  std::optional<Time> probes_since;
  // By default, as far as they have settled.
  std::optional<Time> probes_until;
};

}  // namespace fabricscope::acceptance
