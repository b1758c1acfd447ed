#pragma once

#include <map>
#include <vector>

#include "collector/planning/class_planner.h"
#include "collector/planning/temporary_flows.h"

namespace fabricscope::collector {

// Keeps the flows in step with the NICs, and decides when they are tuned and rotated.
class Planner {
 public:
  Planner(const Topology& topology, const Routes& routes, const ProbeOptions& probes, uint64_t seed,
          PlannerOptions options = {});
  Planner(const Planner&) = delete;
  Planner& operator=(const Planner&) = delete;

  // Gives these hosts these NICs, and drops the flows that can no longer be carried. Returns
  // whether any NIC has changed.
  bool set_nics(const std::map<DeviceId, ActiveNics>& hosts);
  // Brings the flows nearer to what is wanted. While packets are `sprayed`, no path can be known
  // and so no flow is better than another.
  void replan(Time now, bool sprayed);
  void retire_flows_of(DeviceId host);

  // Between the hop-limited packets of each of this host's NICs.
  Duration trace_interval(DeviceId host) const;

  FlowTable& table() { return table_; }
  const FlowTable& table() const { return table_; }
  TemporaryFlows& temporary_flows() { return temporary_; }
  const TemporaryFlows& temporary_flows() const { return temporary_; }
  const NicPool& pool() const { return pool_; }
  const PlannerOptions& options() const { return options_; }

  const Flow* find(FlowId id) const;
  const FlowSlab& flows() const { return table_.flows(); }
  const auto& flows_from(PortId nic) const { return table_.flows_from(nic); }
  const auto& flows_to(PortId nic) const { return table_.flows_to(nic); }

 private:
  std::vector<FlowId> flows_of(PortId nic) const;
  bool can_carry(const Flow& flow) const;
  Duration trace_interval_among(size_t nics_under_leaf) const;
  Duration trace_patience() const;

  const Topology& topology_;
  uint32_t flows_per_nic_;  // in all classes
  PlannerOptions options_;
  Random random_;
  NicPool pool_;
  FlowTable table_;
  TemporaryFlows temporary_;
  std::vector<ClassPlanner> classes_;
  std::optional<Time> rotated_at_;
};

}  // namespace fabricscope::collector
