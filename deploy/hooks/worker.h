#pragma once

#include <chrono>
#include <functional>

#include "common/process/command.h"
#include "deploy/hooks/outcome.h"

namespace fabricscope::hooks {

// Prints the outcome, and returns the exit status for it.
int report(const Outcome& outcome);

// Runs `work` in a child process, and returns its exit status. A command that outlived a killed
// hook could take effect after a later undo. So the child, which holds the hook's lock, is out of
// reach of a signal to the process group: when this process dies, or soon after `deadline`, it
// kills its command first and then exits.
int run_in_worker(std::chrono::steady_clock::time_point deadline,
                  const std::function<Outcome()>& work);

// As run_command, for the worker.
Result<CommandEnd> run_tethered(Command command);

}  // namespace fabricscope::hooks
