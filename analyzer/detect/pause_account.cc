#include "analyzer/detect/pause_account.h"

#include <set>

#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostRootsShown = 6;

}  // namespace

Component receiver_of(const Topology& topology, const PauseTree& tree) {
  return tree.roots.size() > 1 ? Component::device(topology, tree.device)
                               : Component::nic(to_port(tree.roots[0].link));
}

void add_tree_evidence(const Topology& topology, const PauseTree& tree, Finding& finding) {
  finding.seen = tree.seen();
  for (const PausedLink& it :
       std::span(tree.roots).first(std::min(tree.roots.size(), kMostRootsShown))) {
    finding.add_evidence("pause", describe_pause(topology, it));
  }
  if (tree.branches.empty()) return;
  std::vector<std::string> switches;
  switches.reserve(tree.switches.size());
  for (const DeviceId it : tree.switches) switches.push_back(topology.device(it).name);
  std::set<DeviceId> hosts;
  for (const PausedLink& it : tree.branches) {
    if (topology.is_nic(from_port(it.link))) hosts.insert(topology.from_device(it.link));
  }
  finding.add_evidence(
      "spread",
      fmt::format("The pauses have spread upstream to {}, through {}{}.",
                  count_of(tree.branches.size(), "more link"), list_of(switches),
                  hosts.empty() ? "" : ", and hold back " + count_of(hosts.size(), "host")));
}

void cover_tree(const Topology& topology, const PauseTree& tree, Finding& finding) {
  for (const DeviceId it : tree.switches) finding.covers.push_back(topology.device(it).name);
  std::set<DeviceId> hosts;
  for (const auto* links : {&tree.roots, &tree.branches}) {
    for (const PausedLink& it : *links) {
      finding.covers.push_back(topology.cable_name(it.link));
      if (topology.is_nic(from_port(it.link))) hosts.insert(topology.from_device(it.link));
    }
  }
  if (topology.device(tree.device).is_host) hosts.insert(tree.device);
  for (const DeviceId it : hosts) finding.covers.push_back(topology.device(it).name);
}

void uncover_origins(std::vector<Finding>& findings) {
  std::set<std::string> origins;
  for (const Finding& it : findings) origins.insert(it.subjects[0]);
  for (Finding& it : findings) {
    std::erase_if(it.covers, [&](const std::string& name) { return origins.contains(name); });
  }
}

}  // namespace fabricscope::analyzer
