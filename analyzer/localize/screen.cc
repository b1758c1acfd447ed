#include "analyzer/localize/screen.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace fabricscope::analyzer {
namespace {

constexpr double kMostPerSlot = 2;
// Lossy legs a slot that a fault may add.
constexpr std::array kExcesses = {0.04, 0.3, 2.0};

}  // namespace

std::optional<size_t> screen(std::span<const uint32_t> legs, double expected, size_t current,
                             uint32_t fewest_slots) {
  expected = std::max(expected, 1e-4);
  const double pass_mark = kMostPerSlot * (fewest_slots - 0.5);
  std::optional<size_t> earliest;
  for (const double least_excess : kExcesses) {
    const double excess = least_excess + 2 * expected;
    const double per_leg = std::log1p(excess / expected);
    double sum = 0;
    size_t began = 0;
    for (size_t slot = 0; slot < legs.size(); ++slot) {
      if (legs[slot] == 0 && sum == 0) continue;
      if (sum == 0) began = slot;
      sum = std::max(0.0, sum + std::min(legs[slot] * per_leg - excess, kMostPerSlot));
      if (sum < pass_mark || slot < current || legs[slot] == 0) continue;
      earliest = std::min(began, earliest.value_or(began));
      break;
    }
  }
  return earliest;
}

}  // namespace fabricscope::analyzer
