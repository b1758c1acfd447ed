#pragma once

#include <optional>

#include "agent/counters/reading.h"

namespace fabricscope::agent {

// One hardware counter, followed from reading to reading in whole numbers. It would rather lose a
// step than invent one.
class Counter {
 public:
  // What the rest of the port's reading says about this step.
  struct Context {
    Time now;
    double speed_gbps = 0;  // 0 if it is not known
    bool broken = false;    // its device restarted, it was cleared, or it went unread too long
    bool may_wrap = true;   // no 64-bit counter beside it has gone back
  };

  Counter(Time now, const RawCount& first);

  // How much it has counted since the last reading; nothing if that cannot be known.
  std::optional<uint64_t> advance(const RawCount& count, const Context& context);

  // Whether it would have to have been cleared, to read `count` now.
  bool goes_back_to(const RawCount& count) const;
  bool saturated() const { return kept_in_.ceiling != 0 && value_ == kept_in_.ceiling; }
  // Its first value and every step since, in the metric's units. It never goes back.
  uint64_t total() const { return total_; }

 private:
  std::optional<uint64_t> raw_step(uint64_t value, const Context& context);

  Register kept_in_;
  uint64_t value_;
  uint64_t total_;
  uint64_t last_step_ = 0;  // the last that was not 0
  uint64_t fell_from_ = 0;  // while it may yet return there
  Time changed_at_;
};

}  // namespace fabricscope::agent
