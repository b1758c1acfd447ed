#include "analyzer/localize/loss_model.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <boost/math/tools/minima.hpp>

namespace fabricscope::analyzer {
namespace {

// Loss ratios are searched by their log odds, from one in a million to all but one in 100,000.
constexpr double kLeastLogOdds = -14;
constexpr double kMostLogOdds = 11.5;

double log_add(double a, double b) {
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

double log_gamma(double x) {
  int sign = 0;
  return ::lgamma_r(x, &sign);
}

// Without the binomial coefficient, which is the same under every hypothesis.
double binomial(const Observation& seen, double log_survival) {
  const double survivors = (seen.sent - seen.lost) * log_survival;
  return seen.lost > 0 ? survivors + seen.lost * std::log(-std::expm1(log_survival)) : survivors;
}

double best_binomial(const Observation& seen) {
  return seen.lost >= seen.sent ? 0 : binomial(seen, std::log1p(-seen.lost / seen.sent));
}

// Outliers can give a likelihood several peaks, so a coarse scan picks the one to climb.
template <class Function>
std::pair<double, double> maximize(Function function, double low, double high) {
  constexpr double kStep = 1.5;
  constexpr int kBits = 10;
  std::pair best(low, function(low));
  for (int step = 1; low + (step - 1) * kStep < high; ++step) {
    const double x = std::min(low + step * kStep, high);
    if (const double y = function(x); y > best.second) best = {x, y};
  }
  const auto [x, negated] = boost::math::tools::brent_find_minima(
      [&](double at) { return -function(at); }, std::max(low, best.first - kStep),
      std::min(high, best.first + kStep), kBits);
  return -negated > best.second ? std::pair(x, -negated) : best;
}

}  // namespace

LossModel::LossModel(const Topology& topology, std::span<const Observation> observations,
                     ModelOptions options)
    : topology_(topology), options_(options), background_(options.least_background) {
  rows_.reserve(observations.size());
  for (const Observation& seen : observations) {
    if (seen.sent <= 0 || seen.paths->links.empty()) continue;
    for (const LinkShare& entry : seen.paths->links) {
      rows_by_link_[entry.link].push_back(static_cast<uint32_t>(rows_.size()));
    }
    const double any_ratio =
        log_gamma(seen.lost + 1) + log_gamma(seen.sent - seen.lost + 1) - log_gamma(seen.sent + 2);
    rows_.push_back({seen, std::log(options.outlier_probability) + any_ratio});
    crossings_ += seen.sent * seen.paths->length();
  }
}

// A flow keeps to one path. Where that may or may not cross a fault, the likelihood is a mixture of
// the two cases. Of several such faults only the best fit counts: flows into a black hole are the
// ones that cannot be traced, and a sum would reward accusing every link that they might have
// taken.
double LossModel::likelihood(const Row& row, double background, const Hit* extra) {
  const auto each_hit = [&](auto visit) {
    for (const Hit& hit : row.hits) visit(hit);
    if (extra != nullptr) visit(*extra);
  };
  double log_survival = row.seen.paths->length() * std::log1p(-background);
  double doubtful = 0;
  each_hit([&](const Hit& hit) {
    if (hit.share == 1) {
      log_survival += std::log1p(-hit.loss_ratio);
    } else {
      doubtful += hit.share;
    }
  });
  double total = row.as_outlier;
  if (doubtful < 1)
    total = log_add(total, std::log1p(-doubtful) + binomial(row.seen, log_survival));
  double best = total;
  each_hit([&](const Hit& hit) {
    if (hit.share == 1) return;
    const double crossing = binomial(row.seen, log_survival + std::log1p(-hit.loss_ratio));
    best = std::max(best, log_add(total, std::log(hit.share) + crossing));
  });
  return best;
}

std::vector<std::pair<const LossModel::Row*, double>> LossModel::rows_through(
    const Component& component) const {
  std::vector<uint32_t> positions;
  for (const LinkId link : component.links(topology_)) {
    const auto found = rows_by_link_.find(link);
    if (found == rows_by_link_.end()) continue;
    positions.insert(positions.end(), found->second.begin(), found->second.end());
  }
  std::sort(positions.begin(), positions.end());
  positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
  std::vector<std::pair<const Row*, double>> rows;
  rows.reserve(positions.size());
  for (const uint32_t position : positions) {
    rows.emplace_back(&rows_[position], component.share(topology_, *rows_[position].seen.paths));
  }
  return rows;
}

void LossModel::add_fault(const Component& component, double loss_ratio) {
  faults_[component] = loss_ratio;
  for (const auto& [row, share] : rows_through(component)) {
    rows_[row - rows_.data()].hits.push_back({share, loss_ratio, component});
  }
}

void LossModel::remove_fault(const Component& component) {
  faults_.erase(component);
  for (const auto& [row, share] : rows_through(component)) {
    std::erase_if(rows_[row - rows_.data()].hits,
                  [&](const Hit& hit) { return hit.component == component; });
  }
}

double LossModel::fit_background() {
  // Most rows lost nothing and cross no fault. Together they are one term.
  std::vector<const Row*> eventful;
  double quiet_crossings = 0;
  for (const Row& row : rows_) {
    if (row.seen.lost > 0 || !row.hits.empty()) {
      eventful.push_back(&row);
    } else {
      quiet_crossings += row.seen.sent * row.seen.paths->length();
    }
  }
  const auto total = [&](double log_background) {
    const double background = std::exp(log_background);
    double sum = quiet_crossings * std::log1p(-background);
    for (const Row* row : eventful) sum += likelihood(*row, background);
    return sum;
  };
  const auto [log_background, best] =
      maximize(total, std::log(options_.least_background), std::log(options_.most_background));
  // Seeing no stray loss does not show that the background is far below one in all that was sent.
  background_ = std::min(std::max(std::exp(log_background), 1 / std::max(crossings_, 1.0)),
                         options_.most_background);
  return best;
}

LossModel::Fit LossModel::fit_fault(const Component& component) const {
  const auto rows = rows_through(component);
  double without = 0;
  for (const auto& [row, share] : rows) without += likelihood(*row, background_);
  const auto ratio_of = [](double log_odds) { return 1 / (1 + std::exp(-log_odds)); };
  const auto with = [&](double log_odds) {
    Hit hit{0, ratio_of(log_odds), component};
    double sum = 0;
    for (const auto& [row, share] : rows) {
      hit.share = share;
      sum += likelihood(*row, background_, &hit);
    }
    return sum;
  };
  const auto [log_odds, best] = maximize(with, kLeastLogOdds, kMostLogOdds);
  return {ratio_of(log_odds), best - without};
}

std::map<Component, double> LossModel::gain_limits(std::optional<Component> near) const {
  std::map<Component, double> limits;
  std::set<Component> wanted;
  for (const Row& row : rows_) {
    if (row.seen.lost <= 0) continue;
    const double room =
        log_add(row.as_outlier, best_binomial(row.seen)) - likelihood(row, background_);
    std::set<Component> crossed;
    for (const LinkShare& entry : row.seen.paths->links) {
      for (const Component& component : components_with(topology_, entry.link))
        crossed.insert(component);
    }
    for (const Component& component : crossed) limits[component] += room;
    if (!near || crossed.contains(*near)) wanted.merge(crossed);
  }
  std::erase_if(limits, [&](const auto& entry) {
    return !wanted.contains(entry.first) || faults_.contains(entry.first);
  });
  return limits;
}

}  // namespace fabricscope::analyzer
