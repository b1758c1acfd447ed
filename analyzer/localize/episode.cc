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

constexpr size_t kLongestClump = 5;
constexpr double kClumpTimesRatio = 4;
constexpr double kClumpTimesCount = 2.5;
constexpr double kClumpNats = 9;

// The Poisson log likelihood at the best rate, less what no cut changes.
double fit(const Tally& it) { return it.lost > 0 ? it.lost * std::log(it.ratio()) : 0; }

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

std::optional<std::pair<size_t, size_t>> outstanding_clump(const Series& series, size_t first,
                                                           size_t last) {
  Tally all;
  double lossy_slots = 0;
  for (size_t at = first; at <= last; ++at) {
    all += series.slots[at];
    lossy_slots += series.slots[at].lost > 0 ? 1 : 0;
  }
  std::optional<std::pair<size_t, size_t>> clump;
  double best = kClumpNats;
  for (size_t start = first; start <= last; ++start) {
    if (series.slots[start].lost == 0) continue;
    Tally inside;
    double inside_slots = 0;
    for (size_t end = start; end <= last && end < start + kLongestClump; ++end) {
      inside += series.slots[end];
      if (series.slots[end].lost == 0) continue;
      ++inside_slots;
      const Tally outside{all.sent - inside.sent, all.lost - inside.lost};
      if (outside.lost == 0 || inside.ratio() < kClumpTimesRatio * outside.ratio() ||
          inside.lost / inside_slots <
              kClumpTimesCount * outside.lost / (lossy_slots - inside_slots)) {
        continue;
      }
      if (const double nats = fit(inside) + fit(outside) - fit(all); nats > best) {
        best = nats;
        clump = {start, end};
      }
    }
  }
  return clump;
}

}  // namespace fabricscope::analyzer
