#pragma once

#include "analyzer/recovery/policy.h"
#include "analyzer/recovery/situation.h"
#include "proto/hook.pb.h"

// From an incident's suspects to the thing that a hook acts on, and back into the topology.
namespace fabricscope::recovery {

// Whether the hook is one for this fault, by its kind, its suspect's type and how long it has been.
bool is_called_for(const Situation& situation, const Hook& hook, const OpenFault& fault);

// Requires `is_called_for`. A link's fault takes its whole cable, or for a drain, its host.
api::Target target_of(const Topology& topology, const Hook& hook, const OpenFault& fault);

// The confidence of all the suspects that would lead the hook to the same target as the first.
double confidence_in_target(const Topology& topology, const Hook& hook, const OpenFault& fault);

// These go by the names of devices and ports, so they outlast a change of topology.
std::optional<Component> locate(const Topology& topology, const api::Target& target);
std::optional<LinkId> locate(const Topology& topology, const api::Target::Cable& cable);

// Whether they are the same device or cable, or `part` is a cable of the device `whole`.
bool contains(const Topology& topology, const Component& whole, const Component& part);

// The host itself, or the one host at an end of its cable.
std::optional<DeviceId> host_at(const Topology& topology, const Component& component);

// Cables go by the lower of their two links.
inline LinkId cable_at(PortId port) { return LinkId{Component::cable(link_from(port)).id}; }

}  // namespace fabricscope::recovery
