#include "analyzer/localize/sequential_test.h"

#include "analyzer/localize/distributions.h"

namespace fabricscope::analyzer {
namespace {

constexpr double kRatioStep = 3.5;
// From one in a million to 1 in such steps, and the recurring kind.
constexpr double kMostAlternatives = 14;
// A sum stops this far above the threshold, so that an old fault does not vouch for a new clump.
constexpr double kHeadroom = 5;

double log_with_clumps(double log_probability, double count, double chance) {
  const double plain = std::log1p(-chance) + log_probability;
  return count < 1 ? plain : log_add(plain, std::log(chance * clump_probability(count)));
}

// The best that a healthy link can do, at any ratio up to its limit.
double log_if_healthy(const Tally& slot, double healthy_ratio) {
  return log_poisson(slot.lost, std::min(slot.lost, slot.sent * healthy_ratio));
}

}  // namespace

// Page's sum reaches a threshold of ln A no sooner than A steps on average.
SequentialTest::SequentialTest(size_t components, SequentialOptions options)
    : options_(options),
      threshold_(std::log(static_cast<double>(std::max<size_t>(components, 1)) * kMostAlternatives *
                          to_seconds(options.false_alarm_every) / to_seconds(Series::kSlot))) {}

template <class LogIfFaulty>
std::optional<size_t> SequentialTest::run(const Series& series, size_t first, size_t last,
                                          double healthy_ratio, LogIfFaulty log_if_faulty,
                                          double& best) const {
  double sum = 0;
  double uncapped = 0;
  size_t began = first;
  for (size_t at = first; at <= last; ++at) {
    const Tally& slot = series.slots[at];
    if (slot.lost == 0 && (sum == 0 || slot.sent == 0)) continue;
    if (sum == 0) {
      began = at;
      uncapped = 0;
    }
    const double nats = log_if_faulty(slot) - log_with_clumps(log_if_healthy(slot, healthy_ratio),
                                                              slot.lost, options_.clump_chance);
    uncapped += nats;
    sum = std::clamp(sum + std::min(nats, options_.most_per_slot * threshold_), 0.0,
                     threshold_ + kHeadroom);
  }
  if (sum < threshold_ || uncapped <= best) return std::nullopt;
  best = uncapped;
  return began;
}

std::optional<size_t> SequentialTest::steady(const Series& series, size_t first, size_t last,
                                             Legs legs) const {
  const double faintest =
      std::max(options_.least_times_background * legs.background * legs.share, legs.healthy_ratio);
  const auto steps = static_cast<int>(std::ceil(-std::log(faintest) / std::log(kRatioStep)));
  std::optional<size_t> began;
  double best = 0;
  for (int step = 0; step <= steps; ++step) {
    const double ratio = std::min(1.0, faintest * std::pow(kRatioStep, step) + legs.healthy_ratio);
    const auto log_if_faulty = [&](const Tally& slot) {
      return log_with_clumps(log_geometric(slot.lost, slot.sent * ratio), slot.lost,
                             options_.clump_chance);
    };
    if (const auto found = run(series, first, last, legs.healthy_ratio, log_if_faulty, best)) {
      began = found;
    }
  }
  return began;
}

std::optional<size_t> SequentialTest::recurring(const Series& series, size_t last,
                                                Legs legs) const {
  const auto log_if_faulty = [&](const Tally& slot) {
    return log_with_clumps(log_if_healthy(slot, legs.healthy_ratio), slot.lost,
                           options_.recurring_chance);
  };
  double best = 0;
  return run(series, 0, last, legs.healthy_ratio, log_if_faulty, best);
}

}  // namespace fabricscope::analyzer
