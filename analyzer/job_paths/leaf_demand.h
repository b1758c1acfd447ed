#pragma once

#include "analyzer/circuits/pods.h"
#include "analyzer/circuits/traffic.h"
#include "analyzer/job_paths/running_flows.h"

namespace fabricscope::analyzer {

struct JobDemand {
  circuits::Traffic traffic;
  std::map<uint32_t, std::set<std::string>> jobs;  // that send from or to each leaf
  std::vector<std::string> unknown_jobs;           // of several hosts, with no known connection
};

// Each NIC is taken to send at its full rate, in equal parts to the NICs that it is connected to. A
// pair of leaves has the greater of its two directions. `flows` must be up to date.
JobDemand demand_of_jobs(const Evidence& evidence, const circuits::Pods& pods,
                         const RunningFlows& flows);

}  // namespace fabricscope::analyzer
