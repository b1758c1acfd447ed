#pragma once

#include <map>
#include <span>

#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/component.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// What an incident does to the traffic that meets it.
enum class Harm : uint8_t {
  kNone,      // it is about a stall, a job or a label
  kUnseen,    // an agent is silent, so there is no telling
  kPossible,  // jobs often run well with it, as with heavy marking or an odd setting
  kCertain,
};

// Below this chance an incident is not held to be in a job's way: a large fabric always has one
// somewhere among the thousands of links that a job may take.
inline constexpr double kLeastChanceOfMeeting = 0.01;

// No suspect is ever certain, so the last few of an incident's list do not count against that.
constexpr double certain_if_nearly(double chance) { return chance >= 0.98 ? 1 : chance; }

// An open incident, as something that may be in a job's way.
struct Obstacle {
  Obstacle(const Topology& topology, const api::Incident& incident);
  Obstacle(const Topology& topology, const stored::Tracked& tracked);

  // That it is in the way, given `chance_at(component)` for each of its places.
  template <class ChanceAt>
  double chance(ChanceAt chance_at) const {
    double chance = 0;
    for (const auto& [place, confidence] : suspects) chance += confidence * chance_at(place);
    for (const Component& place : reach) chance = std::max(chance, chance_at(place));
    return certain_if_nearly(chance);
  }

  std::string id;
  std::string summary;
  Harm harm;
  bool only_slows;  // it delays packets, and loses none
  Time opened_at;
  std::vector<std::pair<Component, double>> suspects;  // and their confidences
  std::vector<Component> reach;  // cables that failed with it, and the switches in its storm
};

bool is_about_a_job(const api::Incident& incident);
// Puts its reach in the incident, which outlasts what the tracker knows.
void list_also_hit(const Topology& topology, stored::Tracked& tracked);

}  // namespace fabricscope::analyzer
