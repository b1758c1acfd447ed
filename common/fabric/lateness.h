#pragma once

#include "common/base/time.h"

namespace fabricscope {

// A report that reaches a collector more than this after its end is late: what it tells of may be
// over, and the analyzer goes back to its time.
inline constexpr Duration kLateAfter = 25s;

}  // namespace fabricscope
