#pragma once

#include <span>
#include <vector>

#include "common/base/time.h"
#include "common/fabric/ids.h"

namespace fabricscope::agent {

// Spreads one NIC's burst probes evenly over a second, and each flow's evenly among them.
class BurstPacer {
 public:
  // Whatever a collector asks for.
  static constexpr uint32_t kMostPerSecond = 1000;
  // More than this in one go, after a late wake-up, could overflow the peer's receive queue.
  static constexpr size_t kMostAtOnce = 24;

  struct Burst {
    FlowId flow;
    uint32_t probes;
  };

  // These and what is left of earlier ones share the next second. The last are clipped first.
  void add(Time now, std::span<const Burst> bursts);
  // The flow of each probe to send now. Valid until the next call of `add`.
  std::span<const FlowId> take_due(Time now);

  bool active() const { return taken_ < turns_.size(); }
  Time next_wakeup() const;

 private:
  size_t due_by(Time now) const;

  std::vector<FlowId> turns_;
  size_t taken_ = 0;
  Time start_;
};

}  // namespace fabricscope::agent
