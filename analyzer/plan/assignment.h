#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analyzer/plan/link_loads.h"
#include "analyzer/plan/traffic.h"

namespace fabricscope {

// Of the links between switches that the job's flows cross.
struct LoadSummary {
  double peak_seconds = 0;  // that the busiest needs for its bytes, other jobs' included
  std::optional<LinkId> busiest;
  uint32_t most_flows = 0;    // of the job, on any one
  uint32_t shared_links = 0;  // with more than one of them
};

struct PathAssignment {
  std::vector<Path> paths;  // by flow; exact
  // Flows with no current path are hashed at random, and this is the median of three draws.
  LoadSummary before;
  bool before_is_estimate = false;
  LoadSummary after;
  // No plan has a lower peak. The best may have a higher one, except on a two-tier Clos with equal
  // flows and links.
  double bound_seconds = 0;
  // The load of the busiest NIC, which no path can lessen.
  double nic_seconds = 0;
  std::vector<size_t> on_avoided_links;  // flows that have no other path

  bool is_proven_optimal() const { return !is_lighter(bound_seconds, after.peak_seconds); }
};

// These limit the search that follows when the first answers miss the bound.
struct AssignmentOptions {
  uint32_t settling_passes = 3;
  uint32_t rounds_without_gain = 200;
  uint64_t most_links_examined = 20'000'000;  // about half a second
};

// Gives each flow a shortest path, or one of its candidates, so that the busiest link is as light
// as can be found. The peak is never above that of taking flows largest first and giving each the
// path whose most loaded links are lightest. The same input gives the same plan.
Result<PathAssignment> assign_paths(const Routes& routes, std::span<const JobFlow> flows,
                                    const FabricConditions& conditions = {},
                                    const AssignmentOptions& options = {});

}  // namespace fabricscope
