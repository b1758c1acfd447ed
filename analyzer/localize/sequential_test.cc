#include "analyzer/localize/sequential_test.h"

#include "analyzer/localize/distributions.h"

namespace fabricscope::analyzer {
namespace {

// The ratios tried lie closest at the faint end, where every loss must count for all that it can.
constexpr double kFirstStep = 2;
constexpr double kStepGrowth = 1.2;
// From one in a million to 1 in such steps, and the recurring kind.
constexpr double kMostAlternatives = 12;
// A sum stops this far above the threshold, so that an old fault does not vouch for a new clump.
constexpr double kHeadroom = 5;

double log_with_clumps(double log_probability, double count, double chance) {
  if (count < 1) return std::log1p(-chance) + log_probability;
  return std::log((1 - chance) * std::exp(log_probability) + chance * clump_probability(count));
}

// The best that a healthy link can do, at any ratio up to its limit.
double log_if_healthy(const Tally& slot, double healthy_ratio) {
  return log_poisson(slot.lost, std::min(slot.lost, slot.sent * healthy_ratio));
}

}  // namespace

// A sum leaves zero only at a loss, and the chance that it does so in a given slot and goes on to
// reach ln A is at most that of a loss under the alternative, divided by A. Faint alternatives
// seldom start, and so need less.
double SequentialTest::threshold(double chance_of_loss) const {
  return std::log(field_.components * kMostAlternatives * std::min(chance_of_loss, 1.0) *
                  to_seconds(options_.false_alarm_every) / to_seconds(Series::kSlot));
}

template <class LogIfFaulty>
std::optional<size_t> SequentialTest::run(std::span<const Tally> slots, const Legs& legs,
                                          double threshold, LogIfFaulty log_if_faulty,
                                          double& best) const {
  const double most_per_slot = threshold / (legs.fewest_slots - 0.5);
  double sum = 0;
  double uncapped = 0;
  size_t began = 0;
  for (size_t at = 0; at < slots.size(); ++at) {
    const Tally& slot = slots[at];
    if (slot.lost == 0 && (sum == 0 || slot.sent == 0)) continue;
    if (sum == 0) {
      began = at;
      uncapped = 0;
    }
    const double nats =
        log_if_faulty(slot) -
        log_with_clumps(log_if_healthy(slot, legs.healthy_ratio), slot.lost, options_.clump_chance);
    uncapped += nats;
    sum = std::clamp(sum + std::min(nats, most_per_slot), 0.0, threshold + kHeadroom);
  }
  if (sum < threshold || uncapped <= best) return std::nullopt;
  best = uncapped;
  return began;
}

std::optional<size_t> SequentialTest::steady(const Series& series, size_t first, size_t last,
                                             Legs legs) const {
  if (last < first) return std::nullopt;
  const auto slots = std::span(series.slots).subspan(first, last + 1 - first);
  const auto is_lossy = [](const Tally& it) { return it.lost > 0; };
  if (std::count_if(slots.begin(), slots.end(), is_lossy) < legs.fewest_slots) return std::nullopt;
  double excess =
      std::max(options_.least_times_background * legs.background * legs.share, legs.healthy_ratio);
  double step = kFirstStep;
  std::optional<size_t> began;
  double best = 0;
  for (double ratio = 0; ratio < 1; excess *= std::exchange(step, step * kStepGrowth)) {
    ratio = std::min(1.0, excess + legs.healthy_ratio);
    const auto log_if_faulty = [&](const Tally& slot) {
      return log_with_clumps(log_geometric(slot.lost, slot.sent * ratio), slot.lost,
                             options_.clump_chance);
    };
    const double probes = field_.probes_per_slot / std::max(legs.share, 1e-9);
    if (const auto found = run(slots, legs, threshold(probes * ratio + options_.clump_chance),
                               log_if_faulty, best)) {
      began = first + *found;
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
  return run(std::span(series.slots).first(last + 1), legs, threshold(1), log_if_faulty, best);
}

}  // namespace fabricscope::analyzer
