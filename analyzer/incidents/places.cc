#include "analyzer/incidents/places.h"

#include "analyzer/localize/component.h"

namespace fabricscope::analyzer {
namespace {

// Nobody walks to more than this.
constexpr int kMostSuspectsPlaced = 12;

void place_suspect(const Topology& topology, const Component& component, api::Suspect& suspect) {
  std::vector<std::pair<DeviceId, std::string>> ends;
  if (component.is_device()) {
    ends.emplace_back(DeviceId{component.id}, "");
  } else {
    const PortId first{component.id};
    ends.emplace_back(topology.owner(first), topology.port(first).name);
    if (component.kind != Component::Kind::kNic)
      ends.emplace_back(topology.owner(far_end(first)), topology.port(far_end(first)).name);
    if (const std::string_view label = topology.label(first);
        !label.empty() && !suspect.has_label())
      suspect.set_label(std::string(label));
  }
  suspect.clear_places();
  const auto is_placed = [&](const auto& end) {
    return topology.device(end.first).location != Location();
  };
  if (std::none_of(ends.begin(), ends.end(), is_placed)) return;
  for (const auto& [id, port] : ends) {
    const Device& device = topology.device(id);
    api::Place& place = *suspect.add_places();
    place.set_device(device.name);
    place.set_port(port);
    place.set_rack(device.location.rack);
    place.set_position(device.location.position);
  }
}

void follow_cable_name(const Topology& topology, std::string& name) {
  constexpr std::string_view kBothWays = "<->";
  const size_t arrow = name.find(kBothWays);
  if (arrow == std::string::npos) return;
  const std::string turned =
      name.substr(arrow + kBothWays.size()).append(kBothWays).append(name, 0, arrow);
  if (Component::find(topology, "link", turned)) name = turned;
}

}  // namespace

void add_places(const Topology& topology, api::Incident& incident) {
  for (int at = 0; at < std::min(incident.suspects_size(), kMostSuspectsPlaced); ++at) {
    api::Suspect& suspect = *incident.mutable_suspects(at);
    if (const auto component = Component::find(topology, suspect.type(), suspect.name()))
      place_suspect(topology, *component, suspect);
  }
}

void follow_cable_names(const Topology& topology, stored::Tracked& tracked) {
  for (auto* names :
       {tracked.mutable_subjects(), tracked.mutable_covers(), tracked.mutable_companions()}) {
    for (std::string& name : *names) follow_cable_name(topology, name);
  }
  for (api::Suspect& it : *tracked.mutable_incident()->mutable_suspects())
    follow_cable_name(topology, it.has_link() ? *it.mutable_link() : *it.mutable_name());
}

}  // namespace fabricscope::analyzer
