#include "agent/counters/port_account.h"

#include <algorithm>
#include <cmath>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

constexpr Duration kShortestStep = 200ms;
constexpr double kNotableDecibels = 0.5;
constexpr double kNotableFactor = 2;
// Some switches work out the time of the last change afresh for each request.
constexpr double kChangeJitterSeconds = 1;

bool differs_notably(MetricInfo::Unit unit, double a, double b) {
  if (unit == MetricInfo::kDecibels) return std::abs(a - b) >= kNotableDecibels;
  if (unit == MetricInfo::kRatio) return std::max(a, b) > kNotableFactor * std::min(a, b);
  return a != b;
}

}  // namespace

bool PortAccount::Stretch::has_trouble() const {
  return reset || std::any_of(counts.begin(), counts.end(),
                              [](const auto& it) { return info_of(it.first.metric()).is_trouble; });
}

PortAccount::Stretch PortAccount::step(Time now, const PortReading& reading, bool restarted) {
  Stretch stretch{.from = read_at_.value_or(now), .to = now};
  stretch.reset = read_at_ && (restarted || reading.cleared != latest_.cleared);
  const bool broken = stretch.reset || now - stretch.from > kLongestGap;
  if (broken) stretch.from = std::max(stretch.from, now - kLongestGap);
  const bool went_back =
      std::any_of(reading.counts.begin(), reading.counts.end(), [&](const RawCount& it) {
        const auto known = counters_.find(it.key);
        return known != counters_.end() && known->second.goes_back_to(it);
      });
  stretch.reset |= went_back;
  // The link may have been faster for part of the step.
  const double speed = std::max(reading.level(Metric::SPEED_GBPS).value_or(0),
                                latest_.level(Metric::SPEED_GBPS).value_or(0));

  // A counter that was missing gives no step, but may come back as a zero that is not true.
  decltype(counters_) counters;
  counters.reserve(reading.counts.size());
  for (const RawCount& it : reading.counts) {
    const auto known = counters_.find(it.key);
    const auto missed = missing_.find(it.key);
    const Counter* earlier = known != counters_.end()   ? &known->second
                             : missed != missing_.end() ? &missed->second
                                                        : nullptr;
    Counter& counter =
        counters.emplace(it.key, earlier == nullptr ? Counter(now, it) : *earlier).first->second;
    const Counter::Context context{now, speed, broken || known == counters_.end(), !went_back};
    const auto count = earlier == nullptr ? std::nullopt : counter.advance(it, context);
    if (count) stretch.counted |= bit_of(it.key.metric());
    if (count > 0U) stretch.counts[it.key] = *count;
    if (counter.saturated()) stretch.saturated |= bit_of(it.key.metric());
  }
  for (const auto& [key, counter] : counters_) {
    if (!counters.contains(key)) missing_.insert_or_assign(key, counter);
  }
  counters_ = std::move(counters);
  if (read_at_ && !broken) count_link_downs(reading, stretch);
  return stretch;
}

// Where no working counter has them, the port's state gives at least one down for each reading.
void PortAccount::count_link_downs(const PortReading& reading, Stretch& stretch) const {
  const auto up = reading.level(Metric::UP);
  const auto was_up = latest_.level(Metric::UP);
  if (up && was_up && (stretch.counted & bit_of(Metric::LINK_DOWNS)) == 0) {
    const bool changed = reading.changed_at_s && latest_.changed_at_s &&
                         *reading.changed_at_s - *latest_.changed_at_s > kChangeJitterSeconds;
    if (*up < *was_up || (*up == *was_up && changed)) stretch.counts[Metric::LINK_DOWNS] = 1;
    if (reading.changed_at_s || *up < *was_up) stretch.counted |= bit_of(Metric::LINK_DOWNS);
  }
  // What an administrator does is no fault.
  if (reading.level(Metric::ENABLED) == 0 || latest_.level(Metric::ENABLED) == 0) {
    stretch.counts.erase(Metric::LINK_DOWNS);
  }
}

bool PortAccount::state_differs(bool exact_levels) const {
  const auto differs_from = [&](const PortReading& ours, const PortReading& theirs) {
    return std::any_of(ours.levels.begin(), ours.levels.end(), [&](const Level& it) {
      const MetricInfo::Unit unit = info_of(it.key.metric()).unit;
      if ((unit == MetricInfo::kExact) != exact_levels) return false;
      const auto other = theirs.level(it.key);
      return !other || differs_notably(unit, it.value, *other);
    });
  };
  return differs_from(latest_, stated_) || differs_from(stated_, latest_) ||
         (exact_levels && latest_.facts.SerializeAsString() != stated_.facts.SerializeAsString());
}

wire::PortPeriod& PortAccount::write(const Stretch& stretch, wire::CounterReport& report) const {
  wire::PortPeriod& period = *report.add_ports();
  period.set_port(printable(latest_.port));
  period.set_from_us(to_micros(stretch.from));
  period.set_to_us(to_micros(stretch.to));
  period.set_counted(stretch.counted);
  period.set_saturated(stretch.saturated);
  period.set_reset(stretch.reset);
  for (const auto& [key, count] : stretch.counts) {
    period.add_keys(key.code());
    period.add_counts(count);
  }
  return period;
}

void PortAccount::write_state(Time now, wire::PortState& state) {
  for (const Level& it : latest_.levels) {
    state.add_keys(it.key.code());
    state.add_levels(static_cast<float>(it.value));
  }
  *state.mutable_facts() = stated_.facts = latest_.facts;
  stated_.levels = latest_.levels;
  stated_at_ = now;
}

bool PortAccount::add(Time now, PortReading reading, bool restarted, wire::CounterReport& report) {
  now -= reading.age;
  // A stream may have brought nothing new.
  if (read_at_ && now - *read_at_ < kShortestStep && !restarted) return false;
  const bool first = !read_at_;
  now = std::max(now, read_at_.value_or(now));
  Stretch stretch = step(now, reading, restarted);
  read_at_ = now;
  latest_ = std::move(reading);
  latest_.counts = {};

  const bool changed = first || state_differs(true);
  const bool troubled = stretch.has_trouble();
  // The first step goes at once too, since it tells what the port counts.
  const bool urgent = std::exchange(was_troubled_, troubled || first) || troubled || changed;
  if (quiet_ && (urgent || quiet_->counted != stretch.counted)) {
    write(*std::exchange(quiet_, std::nullopt), report);
  }
  if (quiet_) {
    stretch.from = quiet_->from;
    for (const auto& [key, count] : quiet_->counts) stretch.counts[key] += count;
    quiet_.reset();
  }
  if (!urgent && stretch.to - stretch.from < kQuietPeriod - 1s) {
    quiet_ = std::move(stretch);
    return false;
  }
  wire::PortPeriod& period = write(stretch, report);
  if (changed || state_differs(false) || now - stated_at_ >= kRestateEvery - kQuietPeriod) {
    write_state(now, *period.mutable_state());
  }
  return urgent;
}

}  // namespace fabricscope::agent
