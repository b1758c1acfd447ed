#include "analyzer/archive/suspects.h"

namespace fabricscope::archive {
namespace {

constexpr size_t kMostPlaces = 8;
constexpr double kLeastConfidence = 0.05;
constexpr std::array<std::string_view, 9> kKindsThatLose = {
    "packet_loss", "black_hole", "link_down",        "link_flap",     "corruption",
    "congestion",  "pfc_storm",  "misconfiguration", "flow_collision"};

}  // namespace

std::vector<analyzer::Component> likely_places(const Topology& topology,
                                               const api::Incident& incident) {
  std::vector<analyzer::Component> places;
  for (const api::Suspect& it : incident.suspects()) {
    if (places.size() == kMostPlaces || (!places.empty() && it.confidence() < kLeastConfidence))
      break;
    if (const auto place = analyzer::place_of(topology, it)) places.push_back(*place);
  }
  return places;
}

analyzer::ComponentSet places_of_loss(const analyzer::Engine& engine, std::string_view except) {
  const Topology& topology = engine.evidence().topology();
  const analyzer::Memory& memory = engine.tracker().memory();
  analyzer::ComponentSet places;
  for (const auto* list : {&memory.tracked, &memory.ended}) {
    for (const stored::Tracked& it : *list) {
      const api::Incident& incident = it.incident();
      if (incident.id().empty() || incident.id() == except ||
          std::ranges::count(kKindsThatLose, incident.kind()) == 0)
        continue;
      for (const analyzer::Component& place : likely_places(topology, incident)) places.add(place);
      for (const api::Suspect& other : incident.also_hit()) {
        if (const auto place = analyzer::place_of(topology, other)) places.add(*place);
      }
    }
  }
  return places;
}

}  // namespace fabricscope::archive
