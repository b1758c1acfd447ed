#include "analyzer/recovery/targets.h"

#include <algorithm>

#include "analyzer/detect/detector.h"

namespace fabricscope::recovery {
namespace {

// An incident's kind and suspect may still change in its first seconds, and after each change.
constexpr Duration kSettledAfter = 15s;

bool is_of_type(const Topology& topology, const OpenFault& fault, const std::string& type) {
  if (type == fault.incident().suspects(0).type()) return true;
  if (!fault.suspect || fault.suspect->is_device()) return false;
  return type == (host_at(topology, *fault.suspect) ? "host_link" : "fabric_link");
}

std::optional<Component> aim(const Topology& topology, const Hook& hook,
                             const std::optional<Component>& suspect) {
  if (!suspect) return std::nullopt;
  if (hook.effect == effect::kDrain) {
    const auto host = host_at(topology, *suspect);
    return host ? std::optional(Component::device(topology, *host)) : std::nullopt;
  }
  return suspect->is_device() ? Component::device(topology, DeviceId{suspect->id})
                              : Component::cable(LinkId{suspect->id});
}

void add_cable(const Topology& topology, PortId first, api::Target& target) {
  api::Target::Cable& cable = *target.add_cables();
  cable.set_name(topology.cable_name(link_from(first)));
  if (topology.is_nic(first)) first = far_end(first);
  for (const PortId id : {first, far_end(first)}) {
    const Port& port = topology.port(id);
    api::Target::End& end = *cable.add_ends();
    end.set_device(topology.device(port.device).name);
    end.set_port(port.name);
    end.set_role(topology.is_nic(id) ? "host" : "switch");
    if (port.address) end.set_address(port.address->text());
  }
}

}  // namespace

bool is_called_for(const Situation& situation, const Hook& hook, const OpenFault& fault) {
  const api::Incident& incident = fault.incident();
  const Topology& topology = situation.topology();
  if (std::ranges::find(hook.kinds, incident.kind()) == hook.kinds.end()) return false;
  const auto is_chosen = [&](const std::string& it) { return is_of_type(topology, fault, it); };
  if (!hook.components.empty() && std::ranges::none_of(hook.components, is_chosen)) return false;
  if (hook.effect != effect::kNotify && !aim(topology, hook, fault.suspect)) return false;
  const Time changed_at = incident.timeline().empty()
                              ? fault.detected_at()
                              : from_timestamp(incident.timeline().rbegin()->at());
  return fault.last_seen() - from_timestamp(incident.opened_at()) >= hook.lasting &&
         situation.evidence.now() - changed_at >= std::min(hook.lasting, kSettledAfter);
}

api::Target target_of(const Topology& topology, const Hook& hook, const OpenFault& fault) {
  api::Target target;
  const auto component = aim(topology, hook, fault.suspect);
  const api::Suspect& first = fault.incident().suspects(0);
  target.set_type(component ? component->type() : first.type());
  target.set_name(component ? component->name(topology) : first.name());
  if (!component) return target;
  for (const PortId port : component->ports(topology))
    add_cable(topology, component->is_device() ? far_end(port) : port, target);
  if (const auto host = host_at(topology, *component)) target.set_host(topology.device(*host).name);
  return target;
}

double confidence_in_target(const Topology& topology, const Hook& hook, const OpenFault& fault) {
  const auto target = aim(topology, hook, fault.suspect);
  double own = 0;
  double all = 0;
  for (const api::Suspect& it : fault.incident().suspects()) {
    const bool is_first = &it == &fault.incident().suspects(0);
    if (is_first || (target && aim(topology, hook, analyzer::place_of(topology, it)) == target))
      own += it.confidence();
    all += it.confidence();
  }
  // Several stragglers, or the cables of a swap, are each certain.
  return own / std::max(all, 1.0);
}

std::optional<LinkId> locate(const Topology& topology, const api::Target::Cable& cable) {
  for (const api::Target::End& end : cable.ends()) {
    const auto device = topology.find_device(end.device());
    if (const auto port = device ? topology.find_port(*device, end.port()) : std::nullopt)
      return cable_at(*port);
  }
  return std::nullopt;
}

std::optional<Component> locate(const Topology& topology, const api::Target& target) {
  if (target.type() != "link") return Component::find(topology, target.type(), target.name());
  const auto cable = target.cables().empty() ? std::nullopt : locate(topology, target.cables(0));
  return cable ? std::optional(Component::cable(*cable)) : std::nullopt;
}

bool contains(const Topology& topology, const Component& whole, const Component& part) {
  if (part.is_device()) return whole.is_device() && whole.id == part.id;
  const LinkId link{part.id};
  return whole.has_link(topology, link) || whole.has_link(topology, opposite(link));
}

std::optional<DeviceId> host_at(const Topology& topology, const Component& component) {
  if (component.is_device()) {
    const DeviceId device{component.id};
    return topology.device(device).is_host ? std::optional(device) : std::nullopt;
  }
  const PortId port{component.id};
  if (component.kind == Component::Kind::kNic) return topology.owner(port);
  if (topology.is_nic(port) == topology.is_nic(far_end(port))) return std::nullopt;
  return topology.owner(topology.is_nic(port) ? port : far_end(port));
}

}  // namespace fabricscope::recovery
