#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace fabricscope::collector {

// Why each is in maintenance, by name.
using MaintainedHosts = std::map<std::string, std::string>;

// How to ask a scheduler for its hosts in maintenance, by a command that prints a marked table.
struct MaintenanceQuery {
  // The program, and any arguments of the operator's own.
  std::vector<std::string> command;
  std::function<std::vector<std::string>(const std::string& mark)> arguments;
  std::function<Result<MaintainedHosts>(std::string_view output, std::string_view mark)> read;
  std::string remedy;  // for when the command fails
};

struct MaintenancePoll {
  Result<MaintainedHosts> listed;
  // Those of the jobs that the scheduler listed just before.
  std::set<std::string> busy_hosts;
};

// Runs sinfo as `squeue_command` runs squeue. A Reason that begins with one of `fault_reasons`, or
// with one of Slurm's own, tells of a fault.
MaintenanceQuery slurm_maintenance(const std::vector<std::string>& squeue_command,
                                   std::vector<std::string> fault_reasons);

// `pods_command` is the kubectl that lists pods.
MaintenanceQuery kubernetes_maintenance(std::vector<std::string> pods_command);

}  // namespace fabricscope::collector
