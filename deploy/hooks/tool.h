#pragma once

#include <string>
#include <vector>

#include "deploy/hooks/hook.h"

namespace fabricscope::hooks {

// The flag by which an operator replaces the command `tool`.
Flag tool_flag(const std::string& tool);

// Runs a scheduler's command, as its flag gives it, and returns what it printed. A request that
// was turned down is hindered, and any other failure is unsure. The message ends with the
// command's own complaint.
Step<std::string> run_tool(const Call& call, const std::string& tool,
                           const std::vector<std::string>& arguments);

}  // namespace fabricscope::hooks
