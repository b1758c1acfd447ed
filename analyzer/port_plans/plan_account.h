#pragma once

#include "analyzer/plan/assignment.h"
#include "proto/port_plan.pb.h"

// How a plan of source ports is told.
namespace fabricscope::analyzer {

void describe_unplanned(const Topology& topology, const JobFlow& flow, api::PlannedFlow& out);
// Adds to that. A flow with only one path has no port.
void describe_planned(const Topology& topology, const Path& path, std::optional<uint16_t> port,
                      api::PlannedFlow& out);

struct PlanOutcome {
  const PathAssignment& wanted;
  const PathAssignment& reached;  // with the ports that were found
  size_t missed = 0;              // flows with none for their wanted path
  size_t rerouted = 0;            // pairs of NICs on which a port was seen to change its path
  bool out_of_time = false;
};

// Requires the plan's flows.
void sum_up_plan(const Topology& topology, const PlanOutcome& outcome, api::PortPlan& plan);

}  // namespace fabricscope::analyzer
