#pragma once

#include <unordered_map>
#include <vector>

#include "collector/planning/options.h"
#include "common/fabric/flow.h"

namespace fabricscope::collector {

// Holds bursts to their budgets, and keeps them until their hosts ask.
class BurstQueue {
 public:
  // In probes.
  struct Totals {
    uint64_t granted = 0;
    uint64_t clipped = 0;
    uint64_t lapsed = 0;
  };

  BurstQueue(const Topology& topology, const ProbeOptions& probes)
      : topology_(topology),
        routine_per_nic_(probes.rate_per_nic),
        per_nic_(probes.burst_rate_per_nic) {}

  void set_active_nics(size_t count) { active_nics_ = count; }
  // Probes a second: sent by one NIC, and again answered by one; and in the whole fabric.
  uint32_t rate_per_nic() const { return per_nic_; }
  uint32_t rate() const;

  // Queues as many of the probes as the budgets allow, and returns whether that was any.
  bool add(Time now, const Flow& flow, uint32_t probes);
  std::vector<wire::Burst> take(Time now, DeviceId host);
  // Drops what has waited too long.
  void expire(Time now);

  const Totals& totals() const { return totals_; }

 private:
  // Probes yet to be sent. An agent spreads a new burst, with what is left of earlier ones, over
  // the next second, so a backlog of at most N never leaves faster than N a second.
  struct Backlog {
    double probes = 0;
    Time since;

    double at(Time now) const;
    uint32_t room(Time now, uint32_t rate) const;
    void add(Time now, uint32_t more) { *this = {at(now) + more, now}; }
  };
  struct Waiting {
    FlowId flow;
    uint32_t probes;
    Time since;
  };

  void drop_lapsed(Time now, std::vector<Waiting>& bursts);

  const Topology& topology_;
  uint32_t routine_per_nic_;
  uint32_t per_nic_;
  size_t active_nics_ = 0;
  Backlog fabric_;
  std::unordered_map<PortId, Backlog> sending_;
  std::unordered_map<PortId, Backlog> answering_;
  std::unordered_map<DeviceId, std::vector<Waiting>> waiting_;
  Totals totals_;
};

}  // namespace fabricscope::collector
