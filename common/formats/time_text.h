#pragma once

#include <string_view>

#include "common/base/result.h"
#include "common/base/time.h"

namespace fabricscope {

// A time as a person gives it: RFC 3339; "2026-12-25 10:00[:00][ UTC]", which is UTC either way;
// "now"; or an age before `now`, such as "10m", "1h30m" or "3 min 20 s ago".
Result<Time> parse_time(std::string_view text, Time now);

// A length of time, such as "90s", "2h" or "1h30m".
Result<Duration> parse_duration(std::string_view text);

}  // namespace fabricscope
