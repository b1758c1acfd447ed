#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "common/base/time.h"

namespace fabricscope::sim {

// SplitMix64's finalizer.
constexpr uint64_t mix(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

constexpr uint64_t mix(uint64_t a, uint64_t b) {
  return mix(mix(a) + 0x9e3779b97f4a7c15 * (b + 1));
}

// In [0, 1).
constexpr double to_unit(uint64_t hash) { return static_cast<double>(hash >> 11) * 0x1p-53; }

constexpr Duration scaled(Duration duration, double factor) {
  return Duration(static_cast<int64_t>(static_cast<double>(duration.count()) * factor));
}

// Seeded randomness that, unlike the standard distributions, is the same with every library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(mix(seed)) {}

  uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }
  // An independent stream, so that one part's draws do not shift another's.
  Dice fork() { return Dice(next()); }

  double unit() { return to_unit(next()); }
  bool chance(double probability) { return unit() < probability; }
  uint32_t below(size_t count) { return static_cast<uint32_t>((next() >> 32) * count >> 32); }
  template <class Items>
  auto any_of(const Items& items) {
    return items[below(items.size())];
  }

  double between(double low, double high) { return low + (high - low) * unit(); }
  Duration between(Duration low, Duration high) { return low + scaled(high - low, unit()); }
  // Each factor of ten is as likely as any other.
  double log_between(double low, double high) { return low * std::pow(high / low, unit()); }
  Duration log_between(Duration low, Duration high) {
    return scaled(low, log_between(1, to_seconds(high) / to_seconds(low)));
  }
  double exponential() { return -std::log1p(-unit()); }
  double normal() {
    const double radius = std::sqrt(2 * exponential());
    return radius * std::cos(2 * std::numbers::pi * unit());
  }

 private:
  uint64_t state_;
};

}  // namespace fabricscope::sim
