#pragma once

#include <optional>

#include "collector/planning/planner.h"

namespace fabricscope::collector {

void write_ports(const Topology& topology, DeviceId host,
                 google::protobuf::RepeatedPtrField<wire::Plan::Port>& ports);

// Turns the planner's flows into each agent's plan, and shares out the budgets.
class PlanWriter {
 public:
  PlanWriter(const Planner& planner, ProbeOptions probes)
      : planner_(planner), probes_(std::move(probes)) {}

  // Writes all but the version and the keys, over the flows of another so as to reuse their memory.
  // `host` is nothing if the topology lacks the agent. While packets are `sprayed`, few legs are
  // traced.
  void write(std::optional<DeviceId> host, bool sprayed, wire::Plan& plan) const;
  // Requires that the host's flows are still those of the plan.
  wire::PlanRecord record(const std::string& agent, std::optional<DeviceId> host, uint64_t version,
                          const std::vector<FlowId>& probed) const;

 private:
  using Entries = google::protobuf::RepeatedPtrField<wire::Plan::Flow>;

  void write_flows(const Device& host, Direction direction, bool sprayed, Entries& entries) const;
  void write_flow(const Planned& planned, Direction direction, bool sprayed,
                  wire::Plan::Flow& entry) const;

  const Planner& planner_;
  ProbeOptions probes_;
};

}  // namespace fabricscope::collector
