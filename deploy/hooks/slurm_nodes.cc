#include "deploy/hooks/slurm_nodes.h"

namespace fabricscope::hooks {
namespace {

std::string value_in_line(std::string_view line, std::string_view key) {
  const size_t at = line.find(key);
  if (at == std::string_view::npos) return "";
  line.remove_prefix(at + key.size());
  return std::string(line.substr(0, line.find(' ')));
}

}  // namespace

// Free text comes last in a node's record, so the first line of each kind is the real one.
std::vector<SlurmNode> read_slurm_nodes(const std::string& output) {
  std::vector<SlurmNode> nodes;
  for (const std::string& line : split_at(output, "\n")) {
    if (line.starts_with("NodeName=")) nodes.push_back({value_in_line(line, "NodeName=")});
    if (nodes.empty()) continue;
    SlurmNode& node = nodes.back();
    if (line.starts_with("   NodeAddr=") && node.host_name.empty())
      node.host_name = value_in_line(line, " NodeHostName=");
    if (line.starts_with("   State=") && node.state.empty())
      node.state = value_in_line(line, "State=");
    if (constexpr std::string_view kKey = "   Reason=";
        line.starts_with(kKey) && node.reason.empty()) {
      // It ends with " [USER@TIME]".
      node.reason = line.substr(kKey.size(), line.rfind(" [") - kKey.size());
    }
  }
  return nodes;
}

}  // namespace fabricscope::hooks
