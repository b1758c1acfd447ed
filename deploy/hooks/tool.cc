#include "deploy/hooks/tool.h"

#include "deploy/hooks/names.h"
#include "deploy/hooks/worker.h"

namespace fabricscope::hooks {
namespace {

// scontrol prints about 1 kB for a node.
constexpr size_t kMostToolOutputBytes = 256 << 20;

// These commands' statuses do not tell failures apart. Only a known refusal shows that a request
// had no effect.
bool was_turned_down(std::string_view errors) {
  return has_any_of(errors, {"Invalid user id", "Access/permission denied", "Invalid node",
                             "Invalid job id", "already completing or completed",  // Slurm
                             "(Forbidden)", "(Unauthorized)", "must be logged in", "is invalid",
                             "denied the request",                                     // Kubernetes
                             "a password is required", "is not allowed to execute"});  // sudo
}

}  // namespace

Flag tool_flag(const std::string& tool) {
  return {tool, "COMMAND", fmt::format("Run this as {}; it is split at spaces", tool), tool};
}

Step<std::string> run_tool(const Call& call, const std::string& tool,
                           const std::vector<std::string>& arguments) {
  Command command{.argv = split_at(call.flags.at(tool), " "),
                  .limit = call.time_left(),
                  .most_bytes = kMostToolOutputBytes};
  std::erase(command.argv, "");
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  if (command.limit <= 0s) return unsure("there was no time left to run {}; raise --timeout", tool);
  auto end = run_tethered(std::move(command));
  if (!end) return hindered("{}; install it, or name it with --{}", end.error().message, tool);
  if (end->status == 0) return std::move(end->output);
  if (!end->status) return unsure("{}", end->problem);
  // Some releases of scontrol make some of their complaints on standard output.
  const std::string complaint = last_line(end->errors.empty() ? end->output : end->errors);
  if (complaint.empty()) return unsure("{}", end->problem);
  return was_turned_down(end->errors + complaint) ? hindered("{} failed: {}", tool, complaint)
                                                  : unsure("{} failed: {}", tool, complaint);
}

}  // namespace fabricscope::hooks
