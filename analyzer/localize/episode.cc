#include "analyzer/localize/episode.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::analyzer {
namespace {

constexpr Duration kBin = 500ms;
// Steady loss gives some stretch a likelihood ratio this high in about one window in a hundred.
constexpr double kSignificantNats = 10;

// The log likelihood of `count` Poisson events in `bins`, at their best rate, less a constant.
double poisson(double count, double bins) { return count > 0 ? count * std::log(count / bins) : 0; }

}  // namespace

std::optional<Interval> hottest_episode(std::vector<Time> losses, Interval window) {
  std::erase_if(losses, [&](Time time) { return !window.contains(time); });
  std::sort(losses.begin(), losses.end());
  struct Bin {
    int64_t position;
    size_t first_loss;
    size_t end_loss;
  };
  // The best stretch begins and ends with a bin that holds a loss.
  std::vector<Bin> bins;
  for (size_t loss = 0; loss < losses.size(); ++loss) {
    const int64_t position = (losses[loss] - window.from) / kBin;
    if (bins.empty() || bins.back().position != position) bins.push_back({position, loss, loss});
    ++bins.back().end_loss;
  }
  const int64_t bin_count = window.length() / kBin + 1;
  const auto all_bins = static_cast<double>(bin_count);
  const auto all = static_cast<double>(losses.size());
  double best = kSignificantNats;
  std::optional<Interval> episode;
  for (auto first = bins.begin(); first != bins.end(); ++first) {
    for (auto last = first; last != bins.end(); ++last) {
      const auto length = static_cast<double>(last->position - first->position + 1);
      const auto inside = static_cast<double>(last->end_loss - first->first_loss);
      if (inside / length <= all / all_bins) continue;
      const double gain = poisson(inside, length) + poisson(all - inside, all_bins - length) -
                          poisson(all, all_bins);
      if (gain <= best) continue;
      best = gain;
      episode = Interval{losses[first->first_loss], losses[last->end_loss - 1]};
    }
  }
  return episode;
}

Interval span_of(const std::vector<Time>& times) {
  const auto [first, last] = std::minmax_element(times.begin(), times.end());
  return {*first, *last};
}

}  // namespace fabricscope::analyzer
