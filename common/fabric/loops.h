#pragma once

#include "common/base/time.h"

// What agents, the collector and the analyzer must agree on about SRv6 loop probes.
namespace fabricscope {

inline constexpr Duration kShortestLoopInterval = 40ms;

// An agent reports at once when a loop has lost so many probes in a row: first as many as make a
// cable dead if another NIC's loop agrees, and then as many as do so alone.
inline constexpr uint32_t kLoopStreakToTell = 3;
inline constexpr uint32_t kLoopStreakAlone = 6;

}  // namespace fabricscope
