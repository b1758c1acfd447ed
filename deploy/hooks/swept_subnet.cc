#include "deploy/hooks/swept_subnet.h"

#include <algorithm>
#include <deque>

#include <fmt/core.h>

namespace fabricscope::hooks {

SweptSubnet::SweptSubnet(std::vector<Node> nodes)
    : nodes_(std::move(nodes)), survey_(agent::survey_subnet(nodes_)) {}

const wire::Survey* SweptSubnet::survey_of(uint32_t at) const {
  for (const auto& it : survey_.switches) {
    if (it.node == at) return &it.survey;
  }
  return nullptr;
}

std::string SweptSubnet::name_of(uint32_t at) const {
  if (const wire::Survey* survey = survey_of(at)) return survey->device();
  return nodes_[at].description.value_or(fmt::format("{:#018x}", nodes_[at].guid));
}

std::optional<uint32_t> SweptSubnet::switch_named(const std::string& name) const {
  for (const auto& it : survey_.switches) {
    if (it.survey.device() == name) return it.node;
  }
  return std::nullopt;
}

std::optional<uint32_t> SweptSubnet::switch_with(uint64_t guid) const {
  for (uint32_t at = 0; at < nodes_.size(); ++at) {
    if (nodes_[at].guid == guid && is_switch(at)) return at;
  }
  return std::nullopt;
}

const SweptSubnet::Node::Cable* SweptSubnet::cable_on(uint32_t at, uint8_t port) const {
  for (const Node::Cable& cable : nodes_[at].cables) {
    if (cable.port == port) return &cable;
  }
  return nullptr;
}

const wire::Survey::Neighbour* SweptSubnet::neighbour_on(uint32_t at, uint8_t port) const {
  const wire::Survey* survey = survey_of(at);
  if (survey == nullptr) return nullptr;
  for (const wire::Survey::Port& it : survey->ports()) {
    if (it.name() == std::to_string(port)) return &it.neighbour();
  }
  return nullptr;
}

std::map<uint32_t, SweptSubnet::Node::Route> SweptSubnet::routes_without(const Cuts& cuts) const {
  std::map<uint32_t, Node::Route> routes;
  std::deque<uint32_t> queue;
  // An adapter sends directed datagrams only by the port that was opened, as the sweep did.
  std::set<uint8_t> first_hops;
  for (uint32_t at = 0; at < nodes_.size(); ++at) {
    if (nodes_[at].route.empty()) {
      routes[at] = {};
      queue.push_back(at);
    } else {
      first_hops.insert(nodes_[at].route.front());
    }
  }
  for (; !queue.empty(); queue.pop_front()) {
    const uint32_t at = queue.front();
    for (const Node::Cable& cable : nodes_[at].cables) {
      if ((!is_switch(at) && !first_hops.contains(cable.port)) || routes.contains(cable.far_node) ||
          cuts.contains({at, cable.port}) || cuts.contains({cable.far_node, cable.far_port})) {
        continue;
      }
      (routes[cable.far_node] = routes[at]).push_back(cable.port);
      if (is_switch(cable.far_node)) queue.push_back(cable.far_node);
    }
  }
  return routes;
}

}  // namespace fabricscope::hooks
