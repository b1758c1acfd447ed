#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/switches/subnet.h"

namespace fabricscope::hooks {

// What a sweep of an InfiniBand subnet found. Nodes go by their positions in it.
class SweptSubnet {
 public:
  using Node = agent::SubnetNode;
  // Cables, each by the node and the port at either of its ends.
  using Cuts = std::set<std::pair<uint32_t, uint8_t>>;

  explicit SweptSubnet(std::vector<Node> nodes);

  const Node& node(uint32_t at) const { return nodes_[at]; }
  bool is_switch(uint32_t at) const { return nodes_[at].kind == Node::Kind::kSwitch; }
  // As a poller would call it, or else its description or GUID.
  std::string name_of(uint32_t at) const;
  // Whether the sweep missed something.
  bool has_gaps() const { return !survey_.gaps.empty(); }

  std::optional<uint32_t> switch_named(const std::string& name) const;
  std::optional<uint32_t> switch_with(uint64_t guid) const;
  // Null if the port's link is down.
  const Node::Cable* cable_on(uint32_t at, uint8_t port) const;
  // Null also if the node at the far end did not describe itself.
  const wire::Survey::Neighbour* neighbour_on(uint32_t at, uint8_t port) const;

  // A shortest route to each node that can be reached without `cuts`.
  std::map<uint32_t, Node::Route> routes_without(const Cuts& cuts) const;

 private:
  const wire::Survey* survey_of(uint32_t at) const;

  std::vector<Node> nodes_;
  agent::SurveyedSubnet survey_;
};

}  // namespace fabricscope::hooks
