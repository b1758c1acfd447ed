#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collector/jobs/maintenance_query.h"
#include "common/base/result.h"
#include "common/base/time.h"
#include "proto/job_signals.pb.h"

namespace fabricscope::collector {

using JobListing = Result<std::vector<wire::Job>>;

// How to ask a scheduler for its running jobs, by a command that prints a marked table.
struct Scheduler {
  std::string source;
  // The program, and any arguments of the operator's own.
  std::vector<std::string> command;
  std::vector<std::string> environment;  // NAME=VALUE
  std::function<std::vector<std::string>(const std::string& mark)> arguments;
  std::function<JobListing(std::string_view output, std::string_view mark)> read;
  std::optional<MaintenanceQuery> maintenance;
  Duration interval = 15s;
  Duration timeout = 30s;
};

// An array's tasks are jobs of their own, and a heterogeneous job's components are one.
Scheduler slurm_scheduler();

// A job is the running pods of a namespace that share a label's value, or a controller. `labels`
// come before the usual ones. With no `only_namespace`, all are read.
Scheduler kubernetes_scheduler(std::vector<std::string> labels, const std::string& only_namespace);

}  // namespace fabricscope::collector
