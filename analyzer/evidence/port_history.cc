#include "analyzer/evidence/port_history.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::analyzer {
namespace {

// Some switches refresh their FEC counters only once a minute.
constexpr Duration kBerWindow = 3min;
constexpr Duration kShortestBerWindow = 100s;
// An agent may read once a second.
constexpr size_t kMostPeriods = 1000;

}  // namespace

// A port and its queues are refreshed at different times, so either may be ahead.
std::optional<double> Period::count(Metric::Id metric) const {
  if ((counted & bit_of(metric)) == 0) return std::nullopt;
  double whole = 0;
  double parts = 0;
  for (const auto& [key, value] : counts) {
    if (key.metric() == metric) (key.index() ? parts : whole) += static_cast<double>(value);
  }
  return std::max(whole, parts);
}

std::optional<double> Period::greatest(Metric::Id metric) const {
  uint64_t most = 0;
  for (const auto& [key, value] : counts) {
    if (key.metric() == metric && key.index()) most = std::max(most, value);
  }
  return most > 0 ? static_cast<double>(most) : count(metric);
}

void Count::add(const Period& period, double count) {
  over += period.span.length();
  if (count == 0) return;
  total += count;
  if (periods++ == 0) {
    seen.from = period.span.from;
    first_read_at = period.span.to;
  }
  seen.to = period.span.to;
  apart = std::max(Duration(), period.span.from - first_read_at);
}

const Period* PortHistory::add(Interval span, const wire::PortPeriod& period) {
  if (span.to < read_at_) return nullptr;
  // While one poller takes over from another, both report.
  const bool told = span.from + span.length() / 2 < read_at_;
  read_at_ = span.to;
  if (period.has_state()) set_state(period.state());
  if (told) return nullptr;

  std::erase_if(periods_, [&](const Period& it) { return it.span.to < read_at_ - kMemory; });
  if (periods_.size() == kMostPeriods) periods_.erase(periods_.begin());
  // A quiet port has 16 periods and now and then 17, for which doubling would be too much.
  if (periods_.size() == periods_.capacity()) periods_.reserve(periods_.size() * 5 / 4 + 2);
  Period& kept =
      periods_.emplace_back(Period{span, period.counted(), period.saturated(), period.reset()});
  const int pairs = std::min(period.keys_size(), period.counts_size());
  kept.counts.reserve(pairs);
  for (int at = 0; at < pairs; ++at) {
    const auto key = MetricKey::from_code(period.keys(at));
    if (!key || !is_count(key->metric())) continue;
    kept.counts.emplace_back(*key, period.counts(at));
    ever_counted_ |= bit_of(key->metric());
  }
  std::erase_if(interruptions_, [&](Interval it) { return it.to < periods_.front().span.from; });
  if (kept.reset || kept.count(Metric::LINK_DOWNS) > 0) interruptions_.push_back(span);
  if (period.has_state() || kept.count(Metric::FEC_CORRECTED_BITS) > 0) note_best();
  return &kept;
}

void PortHistory::set_state(const wire::PortState& state) {
  auto before = std::exchange(levels_, {});
  for (int at = 0; at < std::min(state.keys_size(), state.levels_size()); ++at) {
    const auto key = MetricKey::from_code(state.keys(at));
    if (key && !is_count(key->metric()) && std::isfinite(state.levels(at)))
      levels_.emplace_back(*key, state.levels(at));
  }
  std::sort(levels_.begin(), levels_.end());
  auto after = levels_;
  for (auto* list : {&before, &after}) {
    std::erase_if(*list, [](const auto& it) {
      return info_of(it.first.metric()).unit != MetricInfo::kExact;
    });
  }
  if (before != after && changed_at_ != Time()) interruptions_.push_back({read_at_, read_at_});
  if (before != after || changed_at_ == Time()) changed_at_ = read_at_;
  facts_ = state.facts();
  // A transceiver that has lost its link, or power, may not give its number.
  if (facts_.transceiver().empty()) facts_.set_transceiver(best_.transceiver());
  if (facts_.transceiver() != best_.transceiver()) best_.Clear();
  best_.set_transceiver(facts_.transceiver());
}

void PortHistory::forget_best_signal(Time now) {
  best_.clear_light_dbm();
  best_.clear_pre_fec_ber();
  best_.set_signal_since_us(to_micros(now));
}

bool PortHistory::has(Metric::Id metric) const {
  if (is_count(metric)) return !periods_.empty() && (periods_.back().counted & bit_of(metric)) != 0;
  if (metric == Metric::PRE_FEC_BER) return pre_fec_ber().has_value();
  return std::any_of(levels_.begin(), levels_.end(),
                     [&](const auto& it) { return it.first.metric() == metric; });
}

void PortHistory::note_best() {
  if (level(Metric::UP) == 0) return;
  stored::PortBest now;
  now.set_transceiver(facts_.transceiver());
  now.set_signal_since_us(best_.signal_since_us());
  now.set_speed_gbps(static_cast<float>(level(Metric::SPEED_GBPS).value_or(0)));
  now.set_width_lanes(static_cast<float>(level(Metric::WIDTH_LANES).value_or(0)));
  if (const auto lane = weakest_lane()) now.set_light_dbm(static_cast<float>(lane->second));
  if (const auto ber = pre_fec_ber()) now.set_pre_fec_ber(static_cast<float>(*ber));
  merge_best(best_, now);
}

void merge_best(stored::PortBest& best, const stored::PortBest& other) {
  if (best.transceiver() != other.transceiver()) return;
  best.set_speed_gbps(std::max(best.speed_gbps(), other.speed_gbps()));
  best.set_width_lanes(std::max(best.width_lanes(), other.width_lanes()));
  if (other.signal_since_us() < best.signal_since_us()) return;
  if (other.has_light_dbm() && (!best.has_light_dbm() || other.light_dbm() > best.light_dbm())) {
    best.set_light_dbm(other.light_dbm());
  }
  // A ratio of 0 is as likely to be that of a port that has only just come up.
  if (other.pre_fec_ber() > 0 &&
      (!best.has_pre_fec_ber() || other.pre_fec_ber() < best.pre_fec_ber())) {
    best.set_pre_fec_ber(other.pre_fec_ber());
  }
}

std::optional<Count> PortHistory::count(Metric::Id metric, Interval interval) const {
  Count sum;
  double whole = 0;
  double parts = 0;
  for (const Period& period : periods_) {
    const auto count = period.overlaps(interval) ? period.count(metric) : std::nullopt;
    if (!count) continue;
    sum.add(period, *count);
    for (const auto& [key, value] : period.counts) {
      if (key.metric() == metric) (key.index() ? parts : whole) += static_cast<double>(value);
    }
  }
  sum.total = std::max(whole, parts);
  return sum.over > Duration() ? std::optional(sum) : std::nullopt;
}

double PortHistory::total(Metric::Id metric, Interval interval) const {
  if ((ever_counted_ & bit_of(metric)) == 0) return 0;
  return count(metric, interval).value_or(Count()).total;
}

PortHistory::ByIndex PortHistory::by_index(Metric::Id metric, Interval interval) const {
  ByIndex sums;
  for (const Period& period : periods_) {
    if (!period.overlaps(interval)) continue;
    for (const auto& [key, value] : period.counts) {
      if (key.metric() == metric && key.index()) sums[*key.index()] += static_cast<double>(value);
    }
  }
  return sums;
}

std::optional<double> PortHistory::level(MetricKey key) const {
  for (const auto& [known, value] : levels_) {
    if (known == key) return value;
  }
  return std::nullopt;
}

PortHistory::ByIndex PortHistory::lit_lanes(Metric::Id power) const {
  ByIndex lanes;
  for (const auto& [key, dbm] : levels_) {
    if (key.metric() == power && dbm > kUnlitDbm) lanes[key.index().value_or(0)] = dbm;
  }
  return lanes;
}

std::optional<std::pair<uint8_t, double>> PortHistory::weakest_lane() const {
  std::optional<std::pair<uint8_t, double>> weakest;
  for (const auto& [key, dbm] : levels_) {
    if (key.metric() == Metric::RX_POWER_DBM && dbm > kUnlitDbm &&
        (!weakest || dbm < weakest->second))
      weakest.emplace(key.index().value_or(0), dbm);
  }
  return weakest;
}

std::optional<double> PortHistory::pre_fec_ber() const {
  if (const auto stated = level(Metric::PRE_FEC_BER)) return stated;
  const auto speed = level(Metric::SPEED_GBPS);
  // A link corrects a great many bits while it trains.
  const auto bits =
      count(Metric::FEC_CORRECTED_BITS, {std::max(read_at_ - kBerWindow, changed_at_), read_at_});
  if (!(speed > 0) || !bits || bits->over < kShortestBerWindow) return std::nullopt;
  // One that has just been mended is judged by its last count.
  const Count last =
      count(Metric::FEC_CORRECTED_BITS, {bits->seen.to - 1us, read_at_}).value_or(Count());
  return std::min(bits->per_second(), last.per_second()) / (*speed * 1e9);
}

}  // namespace fabricscope::analyzer
