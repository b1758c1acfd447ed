#pragma once

#include <array>
#include <deque>
#include <vector>

#include "common/fabric/ids.h"

namespace fabricscope::collector {

// The hosts that are owed a plan. Rotation changes every plan at once, and writing, logging and
// sending those of the largest fabric would stop the collector for several seconds.
class PlanQueue {
 public:
  enum class Need : uint8_t { kPressing, kRoutine };

  explicit PlanQueue(size_t devices) : needs_(devices, kNone) {}

  // A host that is waiting keeps its place, unless its need has become pressing.
  void add(const std::vector<DeviceId>& hosts, Need need);
  // Up to `count` of those that have waited longest, the pressing before the rest. In id order.
  std::vector<DeviceId> take(size_t count);
  // Returns whether it was waiting.
  bool remove(DeviceId host);

  size_t waiting(Need need) const { return waiting_[static_cast<size_t>(need)]; }

 private:
  static constexpr uint8_t kNone = 2;

  std::vector<uint8_t> needs_;                 // by device
  std::array<std::deque<DeviceId>, 2> lines_;  // by need; some have since left
  std::array<size_t, 2> waiting_{};            // by need
};

}  // namespace fabricscope::collector
