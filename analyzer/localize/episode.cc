#include "analyzer/localize/episode.h"

namespace fabricscope::analyzer {
namespace {

// Steady loss gives some cut a likelihood ratio this high in about one window in a thousand.
constexpr double kSignificantNats = 12;
// With many losses, the errors of prorated counts would be significant too.
constexpr double kLeastChange = 2;
constexpr double kFewestLosses = 3;
// A shorter stretch is an edge or a clump, and is taken together with the one before.
constexpr size_t kShortestSteady = 6;

class Cutter {
 public:
  explicit Cutter(const Series& series) : sums_(1) {
    for (const Tally& slot : series.slots) sums_.push_back(Tally(sums_.back()) += slot);
  }

  // Of the slots from `first` up to `end`.
  Tally sum(size_t first, size_t end) const {
    return {sums_[end].sent - sums_[first].sent, sums_[end].lost - sums_[first].lost};
  }

  // The first slot of each stretch.
  std::vector<size_t> starts() const {
    std::vector<size_t> starts;
    std::vector<std::pair<size_t, size_t>> uncut = {{0, sums_.size() - 1}};
    while (!uncut.empty()) {
      const auto [first, end] = uncut.back();
      uncut.pop_back();
      if (const auto cut = best_cut(first, end)) {
        uncut.emplace_back(*cut, end);
        uncut.emplace_back(first, *cut);
      } else {
        starts.push_back(first);
      }
    }
    return starts;
  }

 private:
  // The Poisson log likelihood at the best rate, less what no cut changes.
  static double fit(const Tally& it) { return it.lost > 0 ? it.lost * std::log(it.ratio()) : 0; }

  std::optional<size_t> best_cut(size_t first, size_t end) const {
    double best = fit(sum(first, end)) + kSignificantNats;
    std::optional<size_t> cut;
    for (size_t at = first + 1; at < end; ++at) {
      // The best cut always has a loss on one side of it.
      if (sum(at - 1, at + 1).lost == 0) continue;
      const Tally before = sum(first, at);
      const Tally after = sum(at, end);
      const auto [low, high] = std::minmax({before.ratio(), after.ratio()});
      if (high < kLeastChange * low || fit(before) + fit(after) <= best) continue;
      best = fit(before) + fit(after);
      cut = at;
    }
    return cut;
  }

  std::vector<Tally> sums_;
};

}  // namespace

std::optional<Episode> latest_episode(const Series& series, double healthy_ratio) {
  const Cutter cutter(series);
  std::vector<size_t> starts = cutter.starts();
  std::optional<Episode> episode;
  for (size_t end = series.slots.size(); !starts.empty(); end = starts.back(), starts.pop_back()) {
    const Tally stretch = cutter.sum(starts.back(), end);
    if (stretch.lost < kFewestLosses || stretch.ratio() < kLeastChange * healthy_ratio) {
      if (episode) break;
      continue;
    }
    if (!episode) {
      episode = {.steady_from = end, .last_loss = end - 1, .last = end - 1};
      while (series.slots[episode->last_loss].lost == 0) --episode->last_loss;
    }
    episode->first = starts.back();
    if (episode->steady_from + kShortestSteady > episode->last_loss + 1) {
      episode->steady_from = starts.back();
    }
  }
  return episode;
}

}  // namespace fabricscope::analyzer
