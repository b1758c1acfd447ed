#include "analyzer/localize/component.h"

namespace fabricscope::analyzer {
namespace {

using Kind = Component::Kind;

// "device:port". Device names hold no colon; port names may.
std::optional<PortId> find_port(const Topology& topology, std::string_view name) {
  const size_t colon = name.find(':');
  const auto device = topology.find_device(name.substr(0, colon));
  if (!device || colon == std::string_view::npos) return std::nullopt;
  return topology.find_port(*device, name.substr(colon + 1));
}

bool has_link(const Topology& topology, const Component& component, LinkId link) {
  const bool leaves = number(topology.from_device(link)) == component.id;
  const bool enters = number(topology.to_device(link)) == component.id;
  switch (component.kind) {
    case Kind::kLink:
      return number(link) == component.id;
    case Kind::kCable:
    case Kind::kNic:
      return number(link) / 2 == component.id / 2;
    case Kind::kHost:
      return leaves || enters;
    case Kind::kHostOutbound:
      return leaves;
    case Kind::kSwitch:
    case Kind::kHostInbound:
      return enters;
  }
  return false;
}

}  // namespace

std::optional<Component> Component::find(const Topology& topology, std::string_view type,
                                         std::string_view name) {
  std::vector<Component> guesses;
  if (const auto device = topology.find_device(name)) {
    guesses = {{topology.device(*device).is_host ? Kind::kHost : Kind::kSwitch, number(*device)}};
  }
  const size_t arrow = std::min(name.find("<->"), name.find("->"));
  if (const auto port = find_port(topology, name.substr(0, arrow))) {
    guesses = {link(link_from(*port)), cable(link_from(*port)), nic(*port)};
  }
  for (const Component& guess : guesses) {
    if (guess.type() == type && guess.name(topology) == name) return guess;
  }
  return std::nullopt;
}

const char* Component::type() const {
  if (kind == Kind::kLink || kind == Kind::kCable) return "link";
  if (kind == Kind::kNic) return "nic";
  return kind == Kind::kSwitch ? "switch" : "host";
}

std::string Component::name(const Topology& topology) const {
  if (kind == Kind::kLink) return topology.link_name(LinkId{id});
  if (kind == Kind::kNic) return topology.port_name(PortId{id});
  return subject(topology);
}

std::string Component::subject(const Topology& topology) const {
  return is_device() ? topology.device(DeviceId{id}).name : topology.cable_name(LinkId{id});
}

std::vector<LinkId> Component::links(const Topology& topology) const {
  std::vector<LinkId> links;
  for (const PortId port :
       is_device() ? topology.device(DeviceId{id}).ports : std::vector{PortId{id}}) {
    for (const LinkId link : {link_from(port), link_into(port)}) {
      if (has_link(topology, *this, link)) links.push_back(link);
    }
  }
  return links;
}

double Component::share(const Topology& topology, const PathSet& paths) const {
  double share = 0;
  for (const LinkShare& entry : paths.links) {
    if (has_link(topology, *this, entry.link)) share += entry.share;
  }
  // Shares that add up to the whole may miss it by a rounding error.
  return share > 1 - 1e-9 ? 1 : share;
}

std::vector<Component> components_with(const Topology& topology, LinkId link) {
  std::vector<Component> components = {Component::link(link), Component::cable(link)};
  for (const PortId port : {from_port(link), to_port(link)}) {
    const bool inbound = port == to_port(link);
    const uint32_t device = number(topology.owner(port));
    if (!topology.is_nic(port)) {
      if (inbound) components.push_back({Kind::kSwitch, device});
      continue;
    }
    components.push_back(Component::nic(port));
    // With one NIC, a host is only that NIC again.
    if (topology.device(topology.owner(port)).ports.size() == 1) continue;
    components.push_back({Kind::kHost, device});
    components.push_back({inbound ? Kind::kHostInbound : Kind::kHostOutbound, device});
  }
  return components;
}

}  // namespace fabricscope::analyzer
