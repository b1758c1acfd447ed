#pragma once

#include "analyzer/localize/loss_map.h"

namespace fabricscope::analyzer {

// The loss ratio of a healthy link. It is the mean over the legs that cross nothing suspicious,
// with no one leg allowed to count for much more than its share.
class Background {
 public:
  // Loss above the upper bound is not background, however widespread.
  static constexpr double kLeast = 2e-7;
  static constexpr double kMost = 2e-3;

  // `crossings` is all packets times their links. The worst of `places` are left out at once.
  Background(const Observations& observations, std::span<const LossyLeg> lossy, double crossings,
             std::span<const LossPlace> places);

  void leave_out(const Component& component);
  // Passing clumps have an allowance of their own in every test, and should not raise this too. So
  // where losses seldom meet by chance, the lone ones set a limit. `meetings` is how many others a
  // loss would meet at a ratio of 1.
  void limit_by(double lone_losses, double crossings, double meetings);
  double ratio() const;
  // The same, were this left out too.
  double ratio_without(const Component& component) const;

 private:
  struct Heavy {
    LegId leg;
    double lost;
    double crossings;
  };

  double crossings_of(LegId leg) const;
  // Calls `visit(leg)` for each that is not yet left out, and returns their crossings.
  template <class Visit>
  double each_leg_through(const Component& component, Visit visit) const;
  template <class IsOut>
  double estimate(double crossings, IsOut is_out) const;

  const Observations& observations_;
  std::span<const LossyLeg> lossy_;
  std::vector<Heavy> heavy_;
  double crossings_;
  double most_ = kMost;
  std::vector<bool> left_out_;  // by leg
};

}  // namespace fabricscope::analyzer
