#include "analyzer/localize/component.h"

namespace fabricscope::analyzer {
namespace {

using Kind = Component::Kind;

}  // namespace

std::optional<Component> Component::find(const Topology& topology, std::string_view type,
                                         std::string_view name) {
  std::vector<Component> guesses;
  if (const auto device = topology.find_device(name)) {
    guesses = {Component::device(topology, *device)};
  }
  const size_t arrow = std::min(name.find("<->"), name.find("->"));
  if (const auto port = topology.find_port(name.substr(0, arrow))) {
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

std::vector<std::string> Component::cables(const Topology& topology) const {
  if (!is_device()) return {subject(topology)};
  std::vector<std::string> names;
  for (const PortId port : topology.device(DeviceId{id}).ports) {
    names.push_back(topology.cable_name(link_from(port)));
  }
  return names;
}

std::vector<PortId> Component::ports(const Topology& topology) const {
  return is_device() ? topology.device(DeviceId{id}).ports : std::vector{PortId{id}};
}

std::vector<LinkId> Component::directions() const {
  return kind == Kind::kLink ? std::vector{LinkId{id}}
                             : std::vector{LinkId{id}, opposite(LinkId{id})};
}

bool Component::has_link(const Topology& topology, LinkId link) const {
  const bool leaves = number(topology.from_device(link)) == id;
  const bool enters = number(topology.to_device(link)) == id;
  switch (kind) {
    case Kind::kLink:
      return number(link) == id;
    case Kind::kCable:
    case Kind::kNic:
      return number(link) / 2 == id / 2;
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

double Component::share(const Routes& routes, const Path& path) const {
  if (path.empty()) return 0;
  const bool leaves = number(path.from()) == id;
  switch (kind) {
    case Kind::kLink:
      return routes.share(path, LinkId{id});
    case Kind::kCable:
    case Kind::kNic:
      return std::max(routes.share(path, LinkId{id}), routes.share(path, opposite(LinkId{id})));
    case Kind::kHost:
      return leaves ? 1 : routes.share(path, DeviceId{id});
    case Kind::kHostOutbound:
      return leaves ? 1 : 0;
    case Kind::kSwitch:
    case Kind::kHostInbound:
      return routes.share(path, DeviceId{id});
  }
  return 0;
}

std::vector<Crossing> Component::crossings(const LegTable& legs) const {
  std::vector<Crossing> found;
  if (!is_device()) legs.add_crossings(LinkId{id}, found);
  if (kind == Kind::kCable || kind == Kind::kNic) legs.add_crossings(opposite(LinkId{id}), found);
  if (is_device() && kind != Kind::kHostOutbound) legs.add_arrivals(DeviceId{id}, found);
  if (kind == Kind::kHost || kind == Kind::kHostOutbound) legs.add_departures(DeviceId{id}, found);
  return found;
}

std::vector<LegId> Component::certain_legs(const LegTable& legs) const {
  std::vector<LegId> found;
  const auto add = [&](LinkId link) {
    if (has_link(legs.topology(), link))
      found.insert(found.end(), legs.on(link).begin(), legs.on(link).end());
  };
  if (!is_device()) {
    add(LinkId{id});
    add(opposite(LinkId{id}));
    return found;
  }
  for (const PortId port : legs.topology().device(DeviceId{id}).ports) {
    add(link_into(port));
    add(link_from(port));
  }
  if (kind == Kind::kHostOutbound) return found;
  for (const LegTable::Open& gap : legs.gaps_to(DeviceId{id})) found.push_back(gap.leg);
  return found;
}

Components components_with(const Topology& topology, LinkId link) {
  Components components = {Component::link(link), Component::cable(link)};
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
