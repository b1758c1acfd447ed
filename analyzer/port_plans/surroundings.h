#pragma once

#include <span>

#include "analyzer/job_paths/running_flows.h"
#include "analyzer/plan/link_loads.h"
#include "analyzer/plan/traffic.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// Running jobs' flows that could share a link with the planned ones, each with the bytes that it is
// taken to send meanwhile: every NIC is taken to be as busy as the plan's are. Flows from the
// plan's own NICs are left out, as the ones that it replaces.
std::map<Header, uint64_t> flows_nearby(const Routes& routes, const RunningFlows& running,
                                        std::span<const JobFlow> planned);

// Adds the links that are out of use, in order, and the speeds that counters show.
void add_link_states(const Evidence& evidence, std::span<const stored::Tracked> tracked,
                     FabricConditions& conditions);

// Adds the suspects of open tickets and pages, and returns the ids of those that added any link.
std::vector<std::string> avoid_incidents(const Topology& topology,
                                         std::span<const stored::Tracked> tracked,
                                         FabricConditions& conditions);

}  // namespace fabricscope::analyzer
