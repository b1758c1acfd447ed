#include "agent/probe/burst_pacer.h"

#include <algorithm>
#include <map>

namespace fabricscope::agent {
namespace {

constexpr Duration kBurstLength = 1s;

}  // namespace

void BurstPacer::add(Time now, std::span<const Burst> bursts) {
  std::map<FlowId, uint32_t> counts;
  const size_t first_left = std::max(taken_, due_by(now) - std::min(due_by(now), kMostAtOnce));
  for (size_t turn = first_left; turn < turns_.size(); ++turn) ++counts[turns_[turn]];
  auto room = static_cast<uint32_t>(kMostPerSecond - (turns_.size() - first_left));
  for (const Burst& burst : bursts) {
    const uint32_t probes = std::min(burst.probes, room);
    counts[burst.flow] += probes;
    room -= probes;
  }

  std::vector<std::pair<double, FlowId>> places;
  for (const auto& [flow, count] : counts) {
    for (uint32_t probe = 0; probe < count; ++probe)
      places.emplace_back((probe + 0.5) / count, flow);
  }
  std::sort(places.begin(), places.end());
  turns_.clear();
  for (const auto& [place, flow] : places) turns_.push_back(flow);
  taken_ = 0;
  start_ = now;
}

size_t BurstPacer::due_by(Time now) const {
  const Duration elapsed = std::clamp(now - start_, Duration(), kBurstLength);
  return std::min(turns_.size(),
                  static_cast<size_t>(elapsed * std::ssize(turns_) / kBurstLength) + 1);
}

std::span<const FlowId> BurstPacer::take_due(Time now) {
  if (!active()) return {};
  const size_t due = std::max(due_by(now), taken_);
  const size_t count = std::min(due - taken_, kMostAtOnce);
  taken_ = due;
  return std::span(turns_).subspan(due - count, count);
}

Time BurstPacer::next_wakeup() const {
  if (!active()) return Time::max();
  return start_ + kBurstLength * static_cast<int64_t>(taken_) / std::ssize(turns_) + 1us;
}

}  // namespace fabricscope::agent
