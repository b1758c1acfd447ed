#include "analyzer/localize/loss_model.h"

#include <array>
#include <tuple>

#include <boost/math/tools/minima.hpp>

#include "analyzer/localize/distributions.h"

namespace fabricscope::analyzer {
namespace {

// Loss ratios are searched by their log odds, from one in a million to all but one in 100,000.
constexpr double kLeastLogOdds = -14;
constexpr double kMostLogOdds = 11.5;
constexpr std::array kFlowShares = {0.5, 0.2, 0.05, 0.01};
// A leg with less room than this may have lost its probes to the background.
constexpr double kTellingRoom = 3;

double ratio_of(double log_odds) { return 1 / (1 + std::exp(-log_odds)); }

// Outliers can give a likelihood several peaks, so a coarse scan picks the one to climb.
template <class Function>
std::pair<double, double> maximize(Function function) {
  constexpr double kStep = 1.5;
  constexpr int kBits = 9;
  std::pair best(kLeastLogOdds, function(kLeastLogOdds));
  for (int step = 1; kLeastLogOdds + step * kStep <= kMostLogOdds; ++step) {
    const double x = kLeastLogOdds + step * kStep;
    if (const double y = function(x); y > best.second) best = {x, y};
  }
  const auto [x, negated] = boost::math::tools::brent_find_minima(
      [&](double at) { return -function(at); }, std::max(kLeastLogOdds, best.first - kStep),
      std::min(kMostLogOdds, best.first + kStep), kBits);
  return -negated > best.second ? std::pair(x, -negated) : best;
}

// To five bits. Thousands of legs through a switch then make a few dozen rows.
double coarse(double count) {
  int exponent = 0;
  const double fraction = std::frexp(count, &exponent);
  return std::ldexp(std::round(fraction * 32) / 32, exponent);
}

}  // namespace

// The parts of one row's likelihood that no hypothesis changes, relative to that of no fault.
class LossModel::Terms {
 public:
  Terms(const Row& row, const LossModel& model)
      : row_(row),
        uneven_(model.options_.uneven_probability),
        healthy_log_survival_(row.links * std::log1p(-model.background_)) {
    const auto [sent, lost] = row.seen;
    log_ways_ =
        lost > 0 ? log_factorial(sent) - log_factorial(lost) - log_factorial(sent - lost) : 0;
    const double any_count = lost > 0 ? (clump_probability(lost) + 1 / (sent + 1)) / 2 : 0.5;
    const double as_outlier = std::log(model.options_.outlier_probability * any_count);
    const double as_healthy = log_binomial(healthy_log_survival_);
    log_base_ = log_add(as_outlier, as_healthy);
    outlier_ = std::exp(as_outlier - log_base_);
  }

  const Row& row() const { return row_; }

  // If each of its packets meets a further `loss_ratio`.
  double if_hit(double loss_ratio) const {
    const auto [sent, lost] = row_.seen;
    const double log_survival = healthy_log_survival_ + std::log1p(-loss_ratio);
    // A negative binomial of shape 2.
    const double half_mean = -sent * std::expm1(log_survival) / 2;
    double as_uneven = -(lost + 2) * std::log1p(half_mean);
    if (lost > 0) as_uneven += lost * std::log(half_mean) + std::log1p(lost);
    return (1 - uneven_) * std::exp(log_binomial(log_survival) - log_base_) +
           uneven_ * std::exp(as_uneven - log_base_);
  }

  // If it is hit with this chance, and otherwise healthy.
  double gain(double hit, double chance) const {
    return std::log(outlier_ + (1 - chance) * (1 - outlier_) + chance * hit);
  }

  double room() const {
    const auto [sent, lost] = row_.seen;
    if (lost <= 0) return 0;
    const double at_best = lost >= sent ? 0 : log_binomial(std::log1p(-lost / sent));
    return std::log(outlier_ + std::exp(at_best - log_base_));
  }

  double copies = 0;

 private:
  double log_binomial(double log_survival) const {
    const auto [sent, lost] = row_.seen;
    const double survivors = (sent - lost) * log_survival;
    return lost > 0 ? log_ways_ + survivors + lost * std::log(-std::expm1(log_survival))
                    : survivors;
  }

  Row row_;
  double uneven_;
  double healthy_log_survival_;
  double log_ways_ = 0;
  double log_base_ = 0;
  double outlier_ = 0;
};

double LossModel::room(const Tally& seen, uint32_t links) const {
  return Terms({seen, 1, links}, *this).room();
}

LossModel::Fit LossModel::fit(std::vector<Row> rows) const {
  const auto key = [](const Row& it) {
    return std::tuple(it.seen.lost, it.seen.sent, it.share, it.links);
  };
  for (Row& row : rows) row.seen.sent = row.seen.lost + coarse(row.seen.sent - row.seen.lost);
  std::sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) { return key(a) < key(b); });
  std::vector<Terms> terms;
  bool any_uncertain = false;
  std::vector<double> telling;  // loss ratios
  for (const Row& row : rows) {
    if (terms.empty() || key(terms.back().row()) != key(row)) terms.emplace_back(row, *this);
    terms.back().copies += row.copies;
    any_uncertain |= row.share < 1 && (row.seen.lost > 0 || options_.sprayed);
  }
  for (const Terms& it : terms) {
    if (it.room() < kTellingRoom) continue;
    telling.insert(telling.end(), static_cast<size_t>(it.copies), it.row().seen.ratio());
  }

  const auto total = [&](auto gain_of) {
    double sum = 0;
    for (const Terms& it : terms) sum += it.copies * gain_of(it);
    return sum;
  };
  const auto fit_sprayed = [&] {
    const auto [odds, gain] = maximize([&](double log_odds) {
      const double ratio = ratio_of(log_odds);
      return total([&](const Terms& it) { return it.gain(it.if_hit(ratio * it.row().share), 1); });
    });
    return Fit{gain, ratio_of(odds), Pattern::kSprayed};
  };
  if (any_uncertain && options_.sprayed) return fit_sprayed();
  const auto [even_odds, even] = maximize([&](double log_odds) {
    const double ratio = ratio_of(log_odds);
    return total([&](const Terms& it) { return it.gain(it.if_hit(ratio), it.row().share); });
  });
  Fit best{even, ratio_of(even_odds), Pattern::kEven};
  double all = even;
  const auto offer = [&](const Fit& fit) {
    all = log_add(all, fit.gain);
    if (fit.gain > best.gain) best = fit;
  };
  if (any_uncertain) {
    const Fit sprayed = fit_sprayed();
    // Where it makes no difference, the two patterns share one prior.
    all = log_add(even, sprayed.gain) - std::log(2);
    if (sprayed.gain > even) best = sprayed;
  }
  // A leg with a stray loss or another fault's must not set the ratio, so it is one of theirs that
  // most of them, or the worse of them, have.
  std::sort(telling.begin(), telling.end());
  double tried = 0;
  for (const size_t quarters : {2, 3}) {
    if (telling.empty() || telling[telling.size() * quarters / 4] < 2 * tried) break;
    const double ratio = tried =
        std::min(telling[telling.size() * quarters / 4], ratio_of(kMostLogOdds));
    for (const double flows : kFlowShares) {
      const double gain =
          total([&](const Terms& it) { return it.gain(it.if_hit(ratio), it.row().share * flows); });
      offer({gain + std::log(options_.some_flows_odds), ratio, Pattern::kSomeFlows});
    }
  }
  best.gain = all;
  return best;
}

}  // namespace fabricscope::analyzer
