#pragma once

#include <optional>
#include <random>

#include "common/base/time.h"

namespace fabricscope::agent {

// When to dial the collector, so that a whole fleet does not shake hands with it at once. A small
// fleet is back within seconds, and any within kLongest.
class Backoff {
 public:
  // Well within the 35 s after which the analyzer calls an agent silent.
  static constexpr Duration kLongest = 20s;
  // About what a TLS handshake costs the collector.
  static constexpr Duration kPerAgent = 1200us;

  // Reports show that an agent is alive, so the rest let them go first.
  enum class Turn : uint8_t { kFirst, kSecond };

  // `agents` is the size of the fleet, or 0 while that is not known. It must outlive this.
  explicit Backoff(const uint32_t& agents, uint32_t seed = std::random_device()())
      : agents_(agents), random_(seed) {}

  // Each returns how long to wait.
  Duration at_start();
  Duration after_failure(Time now, Turn turn = Turn::kFirst);
  // The collector has asked for this much rest.
  Duration after_being_put_off(Duration asked);

  void on_success() { failing_since_.reset(); }

 private:
  Duration spread() const { return std::min<Duration>(agents_ * kPerAgent, kLongest); }
  Duration between(Duration least, Duration most);

  const uint32_t& agents_;
  std::minstd_rand random_;
  std::optional<Time> failing_since_;
  Duration window_{};
};

}  // namespace fabricscope::agent
