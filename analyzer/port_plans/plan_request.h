#pragma once

#include <string>
#include <vector>

#include "analyzer/job_paths/running_flows.h"
#include "analyzer/plan/traffic.h"
#include "proto/port_plan.pb.h"

namespace fabricscope::analyzer {

struct RequestedFlows {
  std::vector<JobFlow> flows;
  std::vector<std::string> warnings;
};

// Fails, with the reason, for names that are unknown, and for flows whose paths no source port
// chooses or no agent can trace.
Result<RequestedFlows> requested_flows(const Evidence& evidence, const RunningFlows& running,
                                       const api::PortPlanRequest& request);

// Whether more than one shortest path joins its ends.
bool has_a_choice(const Routes& routes, const JobFlow& flow);

}  // namespace fabricscope::analyzer
