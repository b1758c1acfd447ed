#include "tests/bench/flock.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace fabricscope::bench {
namespace {

constexpr double kDeviceCostFactor = 5;
// Beyond this a setting has failed, and going on only takes time.
constexpr size_t kMostNamed = 300;

// log(1 - share + share * exp(log_ratio))
double log_mixture(double share, double log_ratio) {
  if (share <= 0) return 0;
  if (share > 1 - 1e-6) return log_ratio;
  return log_ratio > 0 ? log_ratio + std::log(share + (1 - share) * std::exp(-log_ratio))
                       : std::log1p(share * std::expm1(log_ratio));
}

// Links by their ids, and devices after them.
std::vector<std::pair<uint32_t, double>> crossed(const Topology& topology, const PathSet& paths) {
  std::vector<std::pair<uint32_t, double>> shares;
  if (paths.links.empty()) return shares;
  std::map<DeviceId, double> devices{{topology.from_device(paths.links.front().link), 1}};
  for (const LinkShare& it : paths.links) {
    shares.emplace_back(number(it.link), it.share);
    devices[topology.to_device(it.link)] += it.share;
  }
  for (const auto& [device, share] : devices) {
    shares.emplace_back(topology.link_count() + number(device), share);
  }
  return shares;
}

}  // namespace

Flock::Flock(const Topology& topology, const std::vector<Observation>& observations) {
  constexpr uint32_t kNone = ~0U;
  const uint32_t links = topology.link_count();
  std::vector<uint32_t> positions(links + topology.devices().size(), kNone);
  for (const Observation& leg : observations) {
    if (leg.lost == 0) continue;
    for (const auto& [id, share] : crossed(topology, leg.paths)) {
      if (positions[id] != kNone) continue;
      positions[id] = static_cast<uint32_t>(components_.size());
      components_.push_back(id < links ? sim::Place::link(LinkId{id})
                                       : sim::Place::device(topology, DeviceId{id - links}));
    }
  }
  rows_of_.resize(components_.size());
  for (const Observation& leg : observations) {
    Row row{leg.sent, leg.lost};
    for (const auto& [id, share] : crossed(topology, leg.paths)) {
      if (positions[id] == kNone) continue;
      row.crossings.push_back({positions[id], static_cast<float>(share)});
      rows_of_[positions[id]].emplace_back(rows_.size(), share);
    }
    if (!row.crossings.empty()) rows_.push_back(std::move(row));
  }
}

std::vector<sim::Place> Flock::localize(const FlockSettings& settings) const {
  const double per_loss = std::log(settings.bad_loss / settings.good_loss);
  const double per_delivery = std::log1p(-settings.bad_loss) - std::log1p(-settings.good_loss);
  std::vector<double> gains;
  gains.reserve(components_.size());
  for (const sim::Place& place : components_) {
    gains.push_back(-settings.link_cost * (place.is_device() ? kDeviceCostFactor : 1));
  }
  // By row: the share of its paths that the components named so far lie on.
  std::vector<double> bad(rows_.size());
  const auto account = [&](size_t at, double sign) {
    const Row& row = rows_[at];
    const double log_ratio = row.lost * per_loss + (row.sent - row.lost) * per_delivery;
    const double before = log_mixture(bad[at], log_ratio);
    float share = -1;
    double gain = 0;
    for (const Crossing& it : row.crossings) {
      if (std::exchange(share, it.share) != it.share) {
        gain = log_mixture(bad[at] + (1 - bad[at]) * share, log_ratio) - before;
      }
      gains[it.component] += sign * gain;
    }
  };
  for (size_t at = 0; at < rows_.size(); ++at) account(at, 1);

  std::vector<sim::Place> named;
  while (named.size() < kMostNamed) {
    const auto best = std::max_element(gains.begin(), gains.end());
    if (best == gains.end() || *best <= 0) break;
    *best = -std::numeric_limits<double>::infinity();
    named.push_back(components_[best - gains.begin()]);
    for (const auto& [at, share] : rows_of_[best - gains.begin()]) {
      account(at, -1);
      bad[at] += (1 - bad[at]) * share;
      account(at, 1);
    }
  }
  return named;
}

std::vector<FlockSettings> flock_grid() {
  std::vector<FlockSettings> grid;
  for (const double bad : {1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.3}) {
    for (const double good : {5e-6, 5e-5, 5e-4, 5e-3}) {
      for (const double cost : {10.0, 20.0, 40.0, 100.0}) {
        if (good < bad) grid.push_back({bad, good, cost});
      }
    }
  }
  return grid;
}

}  // namespace fabricscope::bench
