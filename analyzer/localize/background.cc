#include "analyzer/localize/background.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::analyzer {
namespace {

// A leg counts for this many losses, and for this many times its share beyond them.
constexpr double kFreeLosses = 2;
constexpr double kMostTimesShare = 4;
constexpr int kRounds = 8;
// With no evidence, one loss is supposed in this many crossings.
constexpr double kPriorCrossings = 1e4;
constexpr double kMostMeetings = 0.3;

// Loss on more links than this is the background, not faults.
constexpr size_t kFewestLinksLeftOut = 3;
constexpr size_t kOneLinkLeftOutIn = 100;
constexpr double kDeviceShareLeftOut = 0.25;
constexpr double kFewestAtADevice = 15;

}  // namespace

Background::Background(const Observations& observations, std::span<const LossyLeg> lossy,
                       double crossings, std::span<const LossPlace> places)
    : observations_(observations),
      lossy_(lossy),
      crossings_(crossings),
      left_out_(observations.legs().size()) {
  const auto still_in = [&](const LossPlace& place) {
    double lost = 0;
    for (const LossyLeg& it : place.lossy) lost += left_out_[index(it.leg)] ? 0 : it.lost;
    return lost;
  };
  size_t links = std::max<size_t>(kFewestLinksLeftOut,
                                  observations.legs().topology().link_count() / kOneLinkLeftOutIn);
  std::pair<double, Component> worst_device;
  for (const LossPlace& place : places) {
    const double lost = still_in(place);
    if (place.component.is_device()) {
      worst_device = std::max(worst_device, {lost, place.component});
    } else if (links > 0 && place.lossy.size() > 1 && 2 * lost > static_cast<double>(place.lost)) {
      leave_out(place.component);
      --links;
    }
  }
  double rest = 0;
  for (const LossyLeg& it : lossy) rest += left_out_[index(it.leg)] ? 0 : it.lost;
  if (worst_device.first >= std::max(kFewestAtADevice, kDeviceShareLeftOut * rest)) {
    leave_out(worst_device.second);
  }
  for (const LossyLeg& it : lossy) {
    if (it.lost <= kFreeLosses || left_out_[index(it.leg)]) continue;
    heavy_.push_back({it.leg, static_cast<double>(it.lost), crossings_of(it.leg)});
  }
}

double Background::crossings_of(LegId leg) const {
  return observations_.tally(leg).sent * observations_.legs().path(leg).length();
}

template <class Visit>
double Background::each_leg_through(const Component& component, Visit visit) const {
  // There, the packets through one component are too few to matter.
  const bool large = observations_.legs().is_large();
  double crossings = 0;
  for (const Crossing& it : component.crossings(observations_.legs())) {
    if (left_out_[index(it.leg)]) continue;
    if (!large) {
      const Tally tally = observations_.tally(it.leg);
      crossings += (tally.sent - tally.lost) * observations_.legs().path(it.leg).length();
    }
    visit(it.leg);
  }
  return crossings;
}

void Background::leave_out(const Component& component) {
  crossings_ -= each_leg_through(component, [&](LegId leg) { left_out_[index(leg)] = true; });
}

template <class IsOut>
double Background::estimate(double crossings, IsOut is_out) const {
  double light = 1;
  for (const LossyLeg& it : lossy_) {
    if (!is_out(it.leg)) light += std::min<double>(it.lost, kFreeLosses);
  }
  crossings = std::max(crossings, 0.0) + kPriorCrossings;
  double ratio = light / crossings;
  for (int round = 0; round < kRounds; ++round) {
    double lost = light;
    for (const Heavy& it : heavy_) {
      if (is_out(it.leg)) continue;
      lost += std::min(it.lost - kFreeLosses, kMostTimesShare * ratio * it.crossings);
    }
    ratio = lost / crossings;
  }
  return std::max(kLeast, std::min(ratio, most_));
}

void Background::limit_by(double lone_losses, double crossings, double meetings) {
  const double met = meetings * ratio();
  if (met > kMostMeetings) return;
  // A count of a few may be low by chance.
  const double lone = lone_losses + 2 * std::sqrt(lone_losses) + 1;
  most_ = std::min(kMost, lone * std::exp(met) / (crossings + kPriorCrossings));
}

double Background::ratio() const {
  return estimate(crossings_, [&](LegId leg) { return left_out_[index(leg)]; });
}

double Background::ratio_without(const Component& component) const {
  std::vector<bool> out = left_out_;
  const double crossings = each_leg_through(component, [&](LegId leg) { out[index(leg)] = true; });
  return estimate(crossings_ - crossings, [&](LegId leg) { return out[index(leg)]; });
}

}  // namespace fabricscope::analyzer
