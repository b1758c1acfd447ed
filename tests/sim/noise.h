#pragma once

#include <vector>

#include "tests/sim/world.h"

namespace fabricscope::sim {

// What a healthy fabric does. A rate of 0 turns its kind off. At the defaults the two kinds of
// transient add 1.6e-6 to a link's long-run loss, so the worst link has 4.6 times the median.
struct Noise {
  // The median link's steady loss.
  double background_loss = 1e-6;

  // Events a day on each directed link.
  double loss_bursts = 6;  // 60 to 100% lost for 1 to 50 ms
  double congestion = 6;   // 1 to 15 s of queueing, with 0.1 to 5% lost for up to its first 2 s

  // Events a day on each host.
  double stalls = 4;        // 0.2 to 20 s
  double restarts = 1;      // 1 to 10 s; half are clean
  double deaths = 0.1;      // 1 to 10 minutes
  double late_reports = 2;  // 2 to 40 s

  static constexpr Noise none() { return {0, 0, 0, 0, 0, 0, 0}; }
};

// Something that noise really did to a host, so that an incident about it is no false alarm.
struct Disturbance {
  enum class Kind : uint8_t { kStall, kRestart, kDeath, kLateReports };

  Kind kind;
  DeviceId host;
  Time from;
  Time until;
};

// Makes each kind of noise happen as a Poisson process.
class NoiseMaker {
 public:
  NoiseMaker(World& world, const Noise& noise, Dice dice);
  NoiseMaker(const NoiseMaker&) = delete;
  NoiseMaker& operator=(const NoiseMaker&) = delete;

  const std::vector<Disturbance>& disturbances() const { return disturbances_; }

 private:
  void repeat(Time after, double per_day, const Agenda::Event& event);
  void lose_burst(Time at);
  void congest(Time at);
  void disturb(Disturbance::Kind kind, Time at, Duration length);

  World& world_;
  Dice dice_;
  std::vector<Disturbance> disturbances_;
};

}  // namespace fabricscope::sim
