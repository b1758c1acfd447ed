#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>

namespace fabricscope {

using namespace std::chrono_literals;

using Duration = std::chrono::microseconds;
using Time = std::chrono::sys_time<Duration>;

constexpr int64_t to_micros(Time time) { return time.time_since_epoch().count(); }
constexpr Time from_micros(int64_t micros) { return Time(Duration(micros)); }
constexpr double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

constexpr Duration from_seconds(double seconds) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(seconds));
}

inline Time wall_time() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

// Starts at the wall clock's time and then never jumps, so a stepped clock cannot expire a probe.
class SmoothClock {
 public:
  Time now() const {
    return start_ + std::chrono::floor<Duration>(std::chrono::steady_clock::now() - steady_start_);
  }

 private:
  Time start_ = wall_time();
  std::chrono::steady_clock::time_point steady_start_ = std::chrono::steady_clock::now();
};

// "2026-12-25 10:00:00 UTC"
std::string format_time(Time time);

// "45 s", "3 min 20 s", "2 h 5 min", "4 d 1 h"
std::string format_duration(Duration duration);

}  // namespace fabricscope
