#pragma once

#include <optional>
#include <vector>

#include "collector/planning/planner.h"

namespace fabricscope::collector {

// Turns the planner's flows into each agent's plan, and shares out the budgets.
class PlanWriter {
 public:
  PlanWriter(const Topology& topology, const Routes& routes, const Planner& planner,
             ProbeOptions probes, wire::ProbeKey key, PlannerOptions options = {});

  // The plan of the agent on `host`, with no version; `host` is nothing if the topology lacks it.
  wire::Plan write(std::optional<DeviceId> host) const;

 private:
  void add_flow(const Flow& flow, Direction direction, uint32_t port,
                wire::Plan::Flow& entry) const;
  Duration trace_interval(const Device& host) const;

  const Topology& topology_;
  const Routes& routes_;
  const Planner& planner_;
  ProbeOptions probes_;
  wire::ProbeKey key_;
  PlannerOptions options_;
  size_t narrowest_tier_;
};

}  // namespace fabricscope::collector
