#include "common/base/time.h"

#include <algorithm>

#include <fmt/chrono.h>

namespace fabricscope {

std::string format_time(Time time) {
  // to_time_t would go by way of nanoseconds, which end in 2262.
  return fmt::format("{:%F %T} UTC", fmt::gmtime(time.time_since_epoch() / 1s));
}

std::string format_duration(Duration duration) {
  const int64_t seconds =
      std::max<int64_t>(0, std::chrono::round<std::chrono::seconds>(duration).count());
  const auto two_units = [](int64_t total, int64_t base, const char* large, const char* small) {
    if (total % base == 0) return fmt::format("{} {}", total / base, large);
    return fmt::format("{} {} {} {}", total / base, large, total % base, small);
  };
  if (seconds < 120) return fmt::format("{} s", seconds);
  if (seconds < 3600) return two_units(seconds, 60, "min", "s");
  if (seconds < 86400) return two_units(seconds / 60, 60, "h", "min");
  return two_units(seconds / 3600, 24, "d", "h");
}

}  // namespace fabricscope
