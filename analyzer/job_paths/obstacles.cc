#include "analyzer/job_paths/obstacles.h"

#include "analyzer/detect/pfc_storm.h"
#include "common/base/timestamp.h"
#include "common/fabric/tiers.h"

namespace fabricscope::analyzer {
namespace {

constexpr size_t kMostPlacesOfAnObstacle = 64;

bool is_a_leaf_switch(const Topology& topology, const Component& place) {
  return place.kind == Component::Kind::kSwitch && serves_nics(topology, DeviceId{place.id});
}

Harm harm_of(const api::Incident& incident) {
  const std::string& kind = incident.kind();
  const std::string& severity = incident.base_severity();
  if (is_about_a_job(incident) || kind == "host_stall") return Harm::kNone;
  if (kind == "agent_silent") return Harm::kUnseen;
  if (severity == "page") return Harm::kCertain;
  if (kind.ends_with("_polarization")) return Harm::kPossible;
  if (kind == "miscabling" || kind == "misconfiguration")
    return severity == "info" ? Harm::kNone : Harm::kPossible;
  // A link that is down and does not page is one that routing goes round.
  return severity == "info" || kind == "link_down" ? Harm::kPossible : Harm::kCertain;
}

}  // namespace

bool is_about_a_job(const api::Incident& incident) {
  return incident.kind() == "straggler" || incident.kind() == "job_hang";
}

void list_also_hit(const Topology& topology, stored::Tracked& tracked) {
  if (tracked.companions().empty() && tracked.incident().kind() != "pfc_storm") return;
  const Obstacle obstacle(topology, tracked);
  auto& listed = *tracked.mutable_incident()->mutable_also_hit();
  listed.Clear();
  for (const Component& place : obstacle.reach) {
    if (static_cast<size_t>(listed.size()) == kMostPlacesOfAnObstacle) break;
    api::Suspect& it = *listed.Add();
    it.set_type(place.type());
    it.set_name(place.name(topology));
  }
}

Obstacle::Obstacle(const Topology& topology, const api::Incident& incident)
    : id(incident.id()),
      summary(incident.summary()),
      harm(harm_of(incident)),
      only_slows(symptom_kind(incident) == "latency" || incident.kind() == "degraded_port" ||
                 incident.kind().ends_with("_polarization")),
      opened_at(from_timestamp(incident.opened_at())) {
  double total = 0;
  for (const api::Suspect& it : incident.suspects()) {
    if (suspects.size() == kMostPlacesOfAnObstacle) break;
    const auto place = place_of(topology, it);
    if (!place || it.confidence() <= 0) continue;
    suspects.emplace_back(*place, it.confidence());
    total += it.confidence();
  }
  // Those that add up to more than the whole are at fault together, as swapped cables are.
  for (auto& [place, confidence] : suspects) confidence /= std::min(total, 1.0);
}

Obstacle::Obstacle(const Topology& topology, const stored::Tracked& tracked)
    : Obstacle(topology, tracked.incident()) {
  reach = places_in_storm(topology, tracked);
  for (const std::string& name : tracked.companions()) {
    if (const auto cable = Component::find(topology, "link", name)) reach.push_back(*cable);
  }
  // Few jobs pass through a leaf, so all of those are cheap to keep. A storm backs up to them.
  size_t others = 0;
  std::erase_if(reach, [&](const Component& it) {
    return !is_a_leaf_switch(topology, it) && ++others > kMostPlacesOfAnObstacle;
  });
}

}  // namespace fabricscope::analyzer
