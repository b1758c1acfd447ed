#pragma once

#include <optional>

#include "common/base/time.h"

namespace fabricscope {

// The wall clock, less its jumps. A jump may be a correction or a mistake, and one host cannot tell
// which, so the time goes on as it was until others confirm the jump, or it has lasted a day.
class HeldClock {
 public:
  // A leap second counts.
  static constexpr Duration kLeastJump = 500ms;
  // A smaller difference is made up gradually, by one part in `kSlewParts`.
  static constexpr Duration kLeastDoubted = 5s;
  static constexpr int kSlewParts = 1000;
  // As long as certificates are backdated by.
  static constexpr Duration kLongestDoubt = 24h;

  struct Reading {
    Time wall;
    Duration uptime;  // never jumps
  };

  struct State {
    uint64_t jumps_forward = 0;
    uint64_t jumps_back = 0;
    Duration last_jump{};
    Duration wall_lead{};  // the wall clock's time less this one's
    bool in_doubt = false;
  };

  explicit HeldClock(Reading first)
      : origin_(first.wall - first.uptime), wall_origin_(origin_), slewed_at_(first.uptime) {}

  Time read(Reading reading);
  // Takes the wall clock's time if that is the nearer to the time that others have now.
  void confirm(Reading reading, Time others);

  const State& state() const { return state_; }

 private:
  // When the uptime was 0, by this clock and by the wall clock.
  Time origin_;
  Time wall_origin_;
  Duration slewed_at_;
  Duration jumped_at_{};
  State state_;
};

// The process has one HeldClock, which these use from any thread.
Time trusted_time();
void confirm_time(Time others);
HeldClock::State clock_state();

// For expiry, so that a jump in doubt locks nobody out.
inline Time lenient_time() { return std::min(wall_time(), trusted_time()); }

// The times of a log, which must keep their order. It steps only forwards and only in `follow`, and
// makes up for being ahead by running slow.
class LogClock {
 public:
  explicit LogClock(Time not_before)
      : lead_(std::max(not_before, trusted_time()) - smooth_.now()), last_(not_before) {}

  Time now() { return last_ = std::max(last_, smooth_.now() + lead_); }
  // Call about once a second. Returns the step that it took, or zero.
  Duration follow(Time trusted);

 private:
  SmoothClock smooth_;
  Duration lead_;
  Time last_;
  Time followed_at_ = smooth_.now();
};

}  // namespace fabricscope
