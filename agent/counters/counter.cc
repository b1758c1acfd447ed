#include "agent/counters/counter.h"

#include <algorithm>

namespace fabricscope::agent {
namespace {

constexpr uint64_t kWrap = uint64_t{1} << 32;
// A wrap and a clearing look alike, so a wrap is believed only if its step is like the one before.
constexpr uint64_t kWrapStepGrowth = 16;
constexpr uint64_t kAlwaysAWrap = 1 << 16;
constexpr double kFastestGbps = 1600;
// Switches refresh some counters only once a minute, and then show it all in one step.
constexpr Duration kLongestRefresh = 100s;
constexpr Duration kReadingJitter = 5s;
constexpr double kSmallestFrameBytes = 64;
constexpr double kMostEventsPerSecond = 1000;

double most_per_second(MetricInfo::Unit unit, double speed_gbps) {
  // FEC and framing put more on the wire than the nominal speed.
  const double bits = 1.1e9 * (speed_gbps > 0 ? speed_gbps : kFastestGbps);
  switch (unit) {
    case MetricInfo::kBytes:
      return bits / 8;
    case MetricInfo::kFrames:
      return bits / 8 / kSmallestFrameBytes;
    case MetricInfo::kMicroseconds:
      return 1e6;
    case MetricInfo::kEvents:
      return kMostEventsPerSecond;
    default:
      return bits;
  }
}

}  // namespace

Counter::Counter(Time now, const RawCount& first)
    : kept_in_(first.kept_in),
      value_(first.value),
      total_(first.value * first.kept_in.scale),
      changed_at_(now) {}

bool Counter::goes_back_to(const RawCount& count) const {
  return count.kept_in == kept_in_ && count.value < value_ && (!kept_in_.wraps || value_ >= kWrap);
}

std::optional<uint64_t> Counter::raw_step(uint64_t value, const Context& context) {
  if (value < value_) {
    const uint64_t wrapped = value + kWrap - value_;
    if (kept_in_.wraps && context.may_wrap && value_ < kWrap && value != 0 &&
        wrapped <= std::min(kWrap / 2, std::max(kAlwaysAWrap, kWrapStepGrowth * last_step_))) {
      return wrapped;
    }
    fell_from_ = value_;
    return std::nullopt;
  }
  // Some counters read zero for a while and then carry on from where they were.
  const uint64_t fell_from = value == value_ ? 0 : std::exchange(fell_from_, 0);
  return value - (fell_from > 0 && value >= fell_from ? fell_from : value_);
}

std::optional<uint64_t> Counter::advance(const RawCount& count, const Context& context) {
  const MetricInfo& info = info_of(count.key.metric());
  const bool comes_back = fell_from_ > 0 && count.value >= fell_from_;
  std::optional<uint64_t> step;
  if (count.kept_in != kept_in_) {
    fell_from_ = 0;
  } else if (context.broken) {
    // The reading after a restart may be a zero from a device that is not ready.
    if (count.value != 0 || value_ != 0) fell_from_ = count.value == 0 ? value_ : 0;
  } else if (!saturated() || count.value != value_) {
    step = raw_step(count.value, context);
  }
  const Duration span = std::min(context.now - changed_at_, kLongestRefresh) + kReadingJitter;
  if (count.value != value_) changed_at_ = context.now;
  value_ = count.value;
  kept_in_ = count.kept_in;

  const double most = most_per_second(info.unit, context.speed_gbps) * to_seconds(span);
  if (!step || static_cast<double>(*step) * kept_in_.scale > most) return std::nullopt;
  if (*step > 0) last_step_ = *step;
  total_ += *step * kept_in_.scale;
  // This step also holds the readings that were wrong. Errors are better late, but a load is not.
  if (comes_back && !info.is_trouble) return std::nullopt;
  return *step * kept_in_.scale;
}

}  // namespace fabricscope::agent
