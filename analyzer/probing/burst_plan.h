#pragma once

#include <functional>

#include "analyzer/evidence/evidence.h"

namespace fabricscope::analyzer {

// One second's bursts, handed out first come first served within the collector's budgets.
class BurstPlan {
 public:
  // A burst costs its host a report a second, which a handful of probes is not worth.
  static constexpr uint32_t kSmallestBurst = 20;

  explicit BurstPlan(const Evidence& evidence);

  uint32_t whole_budget() const { return evidence_.last_tick().burst_rate(); }
  uint32_t left() const { return left_; }
  uint32_t planned(FlowSlot slot) const;

  // Returns how many of the probes the flow gets. A flow that is dark, retired or without a live
  // agent at each end gets none.
  uint32_t add(FlowSlot slot, uint32_t probes);
  // Shares the probes among some of the legs: those surest to cross, then those that `cost` likes
  // best, and other ones from time to time. `visit(slot, probes)` hears of each grant.
  void spread(std::vector<Crossing> legs, uint32_t probes, const std::function<int(LegId)>& cost,
              const std::function<void(FlowSlot, uint32_t)>& visit);

  void write_to(wire::ProbeRequest& request) const;

 private:
  bool is_usable(FlowSlot slot) const;

  const Evidence& evidence_;
  uint32_t left_;
  std::vector<std::pair<FlowSlot, uint32_t>> bursts_;
  boost::unordered_flat_map<FlowSlot, size_t> positions_;
  // What each NIC has been given to send, and to answer.
  std::array<boost::unordered_flat_map<PortId, uint32_t>, 2> loads_;
};

}  // namespace fabricscope::analyzer
