#include "agent/jobs/timing_series.h"

#include <map>

namespace fabricscope::agent {
namespace {

// SplitMix64's finalizer. Agents of different releases must agree on it. Unlike a stride, it cannot
// fall in step with a loop and keep only one of its operations.
uint64_t thinning_hash(uint64_t sequence) {
  uint64_t bits = sequence + 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace

void TimingSeries::add(const TimedOperation& operation) {
  const auto is_kept_sooner = [](const Entry& a, const Entry& b) {
    return thinning_hash(a.operation.sequence) < thinning_hash(b.operation.sequence);
  };
  const Entry entry{operation.whole_step ? added_ : operation.sequence, operation};
  ++added_;
  if (entry.order >= latest_.order) latest_ = entry;
  sample_.push_back(entry);
  std::push_heap(sample_.begin(), sample_.end(), is_kept_sooner);
  if (sample_.size() > kMostKept) {
    std::pop_heap(sample_.begin(), sample_.end(), is_kept_sooner);
    sample_.pop_back();
  }
}

wire::Timings TimingSeries::report(Time now) const {
  std::map<uint64_t, const TimedOperation*> kept;
  for (const Entry& it : sample_) kept[it.order] = &it.operation;
  if (added_ > 0) kept[latest_.order] = &latest_.operation;
  wire::Timings timings = heading_;
  uint64_t previous = 0;
  for (const auto& [order, it] : kept) {
    timings.add_sequences(
        static_cast<int64_t>(it->sequence - std::exchange(previous, it->sequence)));
    timings.add_bytes(it->bytes);
    timings.add_durations_us(static_cast<uint64_t>(it->duration.count()));
    timings.add_ages_ms(static_cast<uint32_t>(std::max(Duration(), now - it->seen_at) / 1ms));
    if (it->whole_step) timings.add_step_us(static_cast<uint64_t>(it->whole_step->count()));
  }
  if (added_ > kMostKept) timings.set_thinned(added_ - static_cast<uint32_t>(kept.size()));
  return timings;
}

}  // namespace fabricscope::agent
