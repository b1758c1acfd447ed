#pragma once

#include <chrono>
#include <stop_token>

#include "agent/counters/reading.h"
#include "common/base/result.h"

namespace fabricscope::agent {

// A switch or a NIC whose counters can be read. Its calls may block, so each has a thread to
// itself.
class Source {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~Source() = default;

  // A message never holds a credential.
  virtual Result<Reading> read(const std::stop_token& stop) = 0;
  // Called after a successful `read`, for a source that is sent its counters. It may return early.
  virtual void listen(Clock::time_point /*until*/, const std::stop_token& /*stop*/) {}
};

// How long to leave alone something that has failed so many times in a row.
constexpr Duration back_off(Duration interval, uint32_t failures) {
  constexpr Duration kLongest = 5min;
  constexpr uint32_t kMostDoublings = 10;
  return std::min(kLongest, interval * (1 << std::min(failures - 1, kMostDoublings)));
}

}  // namespace fabricscope::agent
