#include <algorithm>

#include "common/base/text.h"
#include "deploy/hooks/hook.h"
#include "deploy/hooks/names.h"
#include "deploy/hooks/slurm_nodes.h"
#include "deploy/hooks/tool.h"

namespace fabricscope::hooks {
namespace {

// Those that the target's host could be. Slurm is told only names that it has itself given.
Step<std::vector<SlurmNode>> slurm_namesakes(const Call& call) {
  const auto output = run_tool(call, "scontrol", {"--all", "show", "nodes"});
  FABRICSCOPE_STEP(output);
  std::vector<SlurmNode> nodes = read_slurm_nodes(*output);
  if (nodes.empty()) return hindered("scontrol shows no nodes; check PrivateData, and its user");
  std::erase_if(nodes, [&](const SlurmNode& node) {
    return node.likeness_to(call.request.target().host()) == Likeness::kNone ||
           !is_plain_name(node.name) || in_lower_case(node.name) == "all";
  });
  return nodes;
}

std::string drain_reason(const Call& call) {
  return "fabricscope: action " + mark_for(call.request.action_id());
}

bool is_our_drain(const Call& call, const SlurmNode& node) {
  return node.is("DRAIN") && node.reason == drain_reason(call);
}

Step<> set_drained(const Call& call, const std::string& name, bool drained) {
  // RESUME would also bring back a node that is down.
  std::vector<std::string> words = {"update", "NodeName=" + name,
                                    drained ? "State=DRAIN" : "State=UNDRAIN"};
  if (drained) words.push_back("Reason=" + drain_reason(call));
  if (const auto sent = run_tool(call, "scontrol", words); !sent) {
    if (sent.error().kind == Setback::Kind::kUnsure) return tl::unexpected(sent.error());
    return refused("{}; changing {} takes a Slurm administrator", sent.error().message, name);
  }
  const auto nodes = slurm_namesakes(call);
  if (!nodes) return unsure("{}", nodes.error().message);
  const bool is_drained = std::any_of(nodes->begin(), nodes->end(), [&](const SlurmNode& node) {
    return node.name == name && is_our_drain(call, node);
  });
  if (is_drained != drained) return unsure("Slurm does not show the change to {}", name);
  return {};
}

Outcome drain_node(const Call& call) {
  const std::string& host = call.request.target().host();
  if (host.empty()) return refused("the target has no host; limit this hook's components");
  const auto nodes = slurm_namesakes(call);
  FABRICSCOPE_STEP(nodes);
  std::vector<Namesake> names;
  for (const SlurmNode& node : *nodes) {
    if (is_our_drain(call, node)) return fmt::format("Drained {} in Slurm", node.name);
    names.push_back({node.name, node.likeness_to(host)});
  }
  const auto chosen = likeliest_node(names, host, "Slurm");
  FABRICSCOPE_STEP(chosen);
  const SlurmNode& node = (*nodes)[*chosen];
  // A drain would replace the reason, and its undo would then erase it.
  if (node.is("DRAIN") || node.is("DOWN") || node.is("FAIL") ||
      (!node.reason.empty() && node.reason != drain_reason(call))) {
    return refused("{} is already {} in Slurm, for the reason '{}'", node.name, node.state,
                   node.reason);
  }
  FABRICSCOPE_STEP(set_drained(call, node.name, true));
  return fmt::format("Drained {} in Slurm", node.name);
}

Outcome undrain_node(const Call& call) {
  const auto nodes = slurm_namesakes(call);
  FABRICSCOPE_STEP(nodes);
  for (const SlurmNode& node : *nodes) {
    if (!is_our_drain(call, node)) continue;
    FABRICSCOPE_STEP(set_drained(call, node.name, false));
    return fmt::format("Undrained {} in Slurm{}", node.name,
                       node.is("DOWN") ? ", where it is still down" : "");
  }
  for (const SlurmNode& node : *nodes) {
    if (node.reason.empty()) continue;
    return fmt::format("Left {} alone, since it is {} in Slurm for the reason '{}'", node.name,
                       node.state, node.reason);
  }
  return fmt::format("Nothing to undo, since this action has no drain on '{}'",
                     call.request.target().host());
}

}  // namespace

Hook slurm_drain_hook() {
  return {"slurm-drain",
          "Drain the target's host in Slurm",
          {tool_flag("scontrol")},
          drain_node,
          undrain_node};
}

}  // namespace fabricscope::hooks
