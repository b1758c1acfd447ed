#include "common/base/trusted_time.h"

#include <ctime>
#include <mutex>
#include <utility>

namespace fabricscope {
namespace {

// It goes on while the host is suspended, which is therefore no jump.
Duration time_since_boot() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + Duration(now.tv_nsec / 1000);
}

HeldClock::Reading read_both_clocks() {
  for (;;) {
    const Duration before = time_since_boot();
    const HeldClock::Reading reading{wall_time(), time_since_boot()};
    // A stall between the two would look like a jump.
    if (reading.uptime - before < HeldClock::kLeastJump / 10) return reading;
  }
}

struct ProcessClock {
  std::mutex mutex;
  HeldClock clock{read_both_clocks()};
};

ProcessClock& process_clock() {
  static ProcessClock only;
  return only;
}

template <class Use>
auto with_held_clock(Use use) {
  ProcessClock& held = process_clock();
  const std::lock_guard lock(held.mutex);
  return use(held.clock, read_both_clocks());
}

}  // namespace

Time HeldClock::read(Reading reading) {
  const Time earlier = std::exchange(wall_origin_, reading.wall - reading.uptime);
  if (const Duration jump = wall_origin_ - earlier; std::chrono::abs(jump) >= kLeastJump) {
    ++(jump > Duration() ? state_.jumps_forward : state_.jumps_back);
    state_.last_jump = jump;
    jumped_at_ = reading.uptime;
  }
  const Duration most = (reading.uptime - slewed_at_) / kSlewParts;
  slewed_at_ += most * kSlewParts;
  if (std::chrono::abs(wall_origin_ - origin_) < kLeastDoubted) {
    origin_ += std::clamp(wall_origin_ - origin_, -most, most);
  } else if (reading.uptime - jumped_at_ >= kLongestDoubt) {
    origin_ = wall_origin_;
  }
  state_.wall_lead = wall_origin_ - origin_;
  state_.in_doubt = std::chrono::abs(state_.wall_lead) >= kLeastDoubted;
  return origin_ + reading.uptime;
}

void HeldClock::confirm(Reading reading, Time others) {
  const Time held = read(reading);
  if (!state_.in_doubt ||
      std::chrono::abs(others - reading.wall) >= std::chrono::abs(others - held)) {
    return;
  }
  origin_ = wall_origin_;
  read(reading);
}

Time trusted_time() {
  return with_held_clock([](HeldClock& clock, auto reading) { return clock.read(reading); });
}

void confirm_time(Time others) {
  with_held_clock([&](HeldClock& clock, auto reading) { clock.confirm(reading, others); });
}

HeldClock::State clock_state() {
  return with_held_clock([](HeldClock& clock, auto reading) {
    clock.read(reading);
    return clock.state();
  });
}

Duration LogClock::follow(Time trusted) {
  const Time smooth = smooth_.now();
  const Duration most = (smooth - std::exchange(followed_at_, smooth)) / HeldClock::kSlewParts;
  const Duration behind = trusted - (smooth + lead_);
  const bool steps = behind >= HeldClock::kLeastDoubted;
  lead_ += steps ? behind : std::clamp(behind, -most, most);
  return steps ? behind : Duration();
}

}  // namespace fabricscope
