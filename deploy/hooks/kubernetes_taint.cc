#include <algorithm>

#include "deploy/hooks/hook.h"
#include "deploy/hooks/json.h"
#include "deploy/hooks/names.h"
#include "deploy/hooks/tool.h"

namespace fabricscope::hooks {
namespace {

constexpr const char* kTaintKey = "fabricscope/drained";
constexpr const char* kTaintEffect = "NoSchedule";
constexpr int kPatchAttempts = 4;

struct KubernetesNode {
  std::string name;
  std::string version;
  bool cordoned = false;
  std::vector<Json> taints;
};

// Nothing if there is no such node.
Step<std::optional<KubernetesNode>> get_node(const Call& call, const std::string& name) {
  const auto output =
      run_tool(call, "kubectl", {"get", "node", name, "--ignore-not-found", "--output=json"});
  FABRICSCOPE_STEP(output);
  if (output->empty()) return std::nullopt;
  const Json node = parse_json(*output).value_or(Json());
  const std::string version =
      member_of(member_of(node, "metadata"), "resourceVersion").string_value();
  if (version.empty()) return hindered("kubectl did not print the node {}; check --kubectl", name);
  const Json& spec = member_of(node, "spec");
  const auto& taints = member_of(spec, "taints").list_value().values();
  return KubernetesNode{
      name, version, member_of(spec, "unschedulable").bool_value(), {taints.begin(), taints.end()}};
}

// Those that the target's host could be. A list of all nodes is costly, so it is the last resort.
Step<std::vector<KubernetesNode>> kubernetes_namesakes(const Call& call) {
  const std::string host = in_lower_case(call.request.target().host());
  std::vector<KubernetesNode> nodes;
  if (!is_plain_name(host)) return nodes;
  const auto exact = get_node(call, host);
  FABRICSCOPE_STEP(exact);
  if (*exact) return std::vector{**exact};
  const auto names =
      run_tool(call, "kubectl", {"get", "nodes", "--output=jsonpath={.items[*].metadata.name}"});
  FABRICSCOPE_STEP(names);
  for (const std::string& name : split_at(*names, " ")) {
    if (host_likeness(host, name) == Likeness::kNone) continue;
    const auto node = get_node(call, name);
    FABRICSCOPE_STEP(node);
    if (*node) nodes.push_back(**node);
  }
  return nodes;
}

std::string taint_text(const Json& taint) {
  return fmt::format("{}={}:{}", member_of(taint, "key").string_value(),
                     member_of(taint, "value").string_value(),
                     member_of(taint, "effect").string_value());
}

std::string our_taint(const Call& call) {
  return fmt::format("{}={}:{}", kTaintKey, mark_for(call.request.action_id()), kTaintEffect);
}

bool has_our_taint(const Call& call, const KubernetesNode& node) {
  return std::any_of(node.taints.begin(), node.taints.end(),
                     [&](const Json& it) { return taint_text(it) == our_taint(call); });
}

// Empty if there is none.
std::string taint_with_our_key(const KubernetesNode& node) {
  for (const Json& taint : node.taints) {
    if (member_of(taint, "key").string_value() == kTaintKey) return taint_text(taint);
  }
  return "";
}

// The whole list is replaced, so the server is to refuse it if the node has changed meanwhile.
Step<> store_taints(const Call& call, const KubernetesNode& node) {
  Json patch;
  member_in(member_in(patch, "metadata"), "resourceVersion").set_string_value(node.version);
  auto& list = *member_in(member_in(patch, "spec"), "taints").mutable_list_value();
  for (const Json& taint : node.taints) *list.add_values() = taint;
  const auto sent =
      run_tool(call, "kubectl",
               {"patch", "node", node.name, "--type=merge", "--patch=" + print_json(patch)});
  if (sent) return {};
  if (sent.error().kind == Setback::Kind::kUnsure) return tl::unexpected(sent.error());
  return refused("{}", sent.error().message);
}

Outcome taint_once(const Call& call) {
  const std::string& host = call.request.target().host();
  if (host.empty()) return refused("the target has no host; limit this hook's components");
  auto nodes = kubernetes_namesakes(call);
  FABRICSCOPE_STEP(nodes);
  const auto done = [&](const KubernetesNode& node) {
    return fmt::format("Tainted {} with {}", node.name, our_taint(call));
  };
  std::vector<Namesake> names;
  for (const KubernetesNode& node : *nodes) {
    if (has_our_taint(call, node)) return done(node);
    names.push_back({node.name, host_likeness(host, node.name)});
  }
  const auto chosen = likeliest_node(names, host, "Kubernetes");
  FABRICSCOPE_STEP(chosen);
  KubernetesNode& node = (*nodes)[*chosen];
  if (node.cordoned) return refused("{} is already cordoned", node.name);
  if (const std::string other = taint_with_our_key(node); !other.empty())
    return refused("{} already has the taint {}", node.name, other);
  Json& taint = node.taints.emplace_back();
  member_in(taint, "key").set_string_value(kTaintKey);
  member_in(taint, "value").set_string_value(mark_for(call.request.action_id()));
  member_in(taint, "effect").set_string_value(kTaintEffect);
  FABRICSCOPE_STEP(store_taints(call, node));
  return done(node);
}

Outcome untaint_once(const Call& call) {
  auto nodes = kubernetes_namesakes(call);
  FABRICSCOPE_STEP(nodes);
  for (KubernetesNode& node : *nodes) {
    const auto is_ours = [&](const Json& it) { return taint_text(it) == our_taint(call); };
    if (std::erase_if(node.taints, is_ours) == 0) continue;
    FABRICSCOPE_STEP(store_taints(call, node));
    return fmt::format("Removed the taint {} from {}{}", our_taint(call), node.name,
                       node.cordoned ? ", which stays cordoned" : "");
  }
  for (const KubernetesNode& node : *nodes) {
    if (const std::string other = taint_with_our_key(node); !other.empty())
      return fmt::format("Left {} alone, since its taint {} is not this action's", node.name,
                         other);
  }
  return fmt::format("Nothing to undo, since this action has no taint on '{}'",
                     call.request.target().host());
}

template <Outcome (*kOnce)(const Call&)>
Outcome despite_conflicts(const Call& call) {
  for (int attempt = 1;; ++attempt) {
    Outcome outcome = kOnce(call);
    if (outcome || attempt == kPatchAttempts ||
        !has_any_of(outcome.error().message, {"(Conflict)"})) {
      return outcome;
    }
  }
}

}  // namespace

Hook kubernetes_taint_hook() {
  return {"kubernetes-taint",
          "Give the target's host a NoSchedule taint in Kubernetes",
          {tool_flag("kubectl")},
          despite_conflicts<taint_once>,
          despite_conflicts<untaint_once>};
}

}  // namespace fabricscope::hooks
