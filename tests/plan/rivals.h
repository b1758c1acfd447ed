#pragma once

#include <vector>

#include "analyzer/plan/assignment.h"
#include "tests/sim/dice.h"

// Workloads, other ways to choose paths, and a simulation to judge them all by. None of it uses
// the planner's own search or arithmetic.
namespace fabricscope::testing {

using JobFlows = std::vector<JobFlow>;
using FlowPaths = std::vector<Path>;

// Every shortest path with no link down, in the order of their link numbers.
FlowPaths every_path(const Routes& routes, PortId from, PortId to,
                     const FabricConditions& conditions = {});

// Each NIC sends to one NIC on another leaf, and receives from one.
JobFlows permutation_flows(const Topology& topology, sim::Dice& dice, uint64_t bytes = 1U << 30);
// A ring on each rail, through all hosts in a random order.
JobFlows shuffled_ring_flows(const Routes& routes, sim::Dice& dice, uint32_t queue_pairs = 1);

FlowPaths ecmp_paths(const Routes& routes, const JobFlows& flows, sim::Dice& dice,
                     const FabricConditions& conditions = {});
// PathPlanner's rule: largest first, each on the path whose most loaded links are lightest.
FlowPaths greedy_paths(const Routes& routes, const JobFlows& flows,
                       const FabricConditions& conditions = {});

// The load of the busiest crossed link between switches.
double busiest_seconds(const Topology& topology, const JobFlows& flows, const FlowPaths& paths,
                       const FabricConditions& conditions = {});
// When the last flow ends, if all start at once and always have their max-min fair rates. Other
// jobs' bytes are one more flow on their link.
double finish_seconds(const Topology& topology, const JobFlows& flows, const FlowPaths& paths,
                      const FabricConditions& conditions = {});

}  // namespace fabricscope::testing
