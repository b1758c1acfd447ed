#include "analyzer/evidence/link_history.h"

#include <algorithm>
#include <set>

namespace fabricscope::analyzer {
namespace {

// A spell is over when its last loss is this old. That allows for the timeout and two reports.
constexpr Duration kSpellOverAfter = 4s;
// Two signs this close together are of one outage.
constexpr Duration kSameOutage = 3s;
constexpr size_t kMostSightings = 64;
// Congestion takes one direction, and a stray loss one leg.
constexpr size_t kFewestLegsEachWay = 2;
constexpr size_t kFewestLegs = 6;
// Of the probes that routinely cross it in that time.
constexpr double kLeastShareLost = 0.4;
// The cables of a switch that goes down lose about alike, and must all count.
constexpr double kOutdoneBy = 1.5;

LinkId lower_link(LinkId link) { return LinkId{number(link) & ~1U}; }

}  // namespace

void LinkHistory::add_outage(LinkId cable, Outage outage) {
  std::vector<Outage>& outages = outages_[cable];
  for (Outage& known : outages) {
    if (known.by_carrier && outage.by_carrier) continue;
    if (std::chrono::abs(known.at - outage.at) < kSameOutage) {
      known.by_carrier |= outage.by_carrier;
      return;
    }
  }
  outages.insert(std::upper_bound(outages.begin(), outages.end(), outage,
                                  [](const Outage& a, const Outage& b) { return a.at < b.at; }),
                 outage);
}

void LinkHistory::on_carrier_lost(Time at, PortId nic) {
  add_outage(lower_link(link_from(nic)), {at, true});
}

void LinkHistory::on_path(Time at, const Topology& topology, const Path& before,
                          const Path& after) {
  is_vacated_.resize(topology.link_count());
  after.each_link([&](LinkId link) {
    if (!is_vacated_[index(link)]) return;
    is_vacated_[index(link)] = false;
    vacated_.erase(link);
  });
  before.each_link([&](LinkId link) {
    bool kept = false;
    after.each_link([&](LinkId step) { kept |= step == link; });
    if (kept || is_vacated_[index(link)]) return;
    is_vacated_[index(link)] = true;
    vacated_[link] = at;
  });
}

// A loss does not count for a cable if another on its path lost far more, so that the neighbours of
// a cable that went down are not taken to have gone down with it.
void LinkHistory::judge(LinkId cable, const Spell& spell, const FlowTable& flows, double pace) {
  if (spell.losses < kFewestLegs) return;
  std::array<std::set<std::pair<FlowId, Direction>>, 2> legs;
  for (const Sighting& seen : spell.sightings) {
    std::optional<LinkId> ours;
    bool outdone = false;
    for (const LinkId link : seen.links) {
      if (lower_link(link) == cable) ours = link;
      const auto other = spells_.find(lower_link(link));
      outdone |= other != spells_.end() && other->second.losses > kOutdoneBy * spell.losses;
    }
    if (ours && !outdone) legs[index(*ours) % 2].emplace(seen.flow, seen.direction);
  }
  const size_t lossy = legs[0].size() + legs[1].size();
  const size_t crossing =
      std::max(flows.legs().on(cable).size() + flows.legs().on(opposite(cable)).size(), lossy);
  const double routine = static_cast<double>(crossing) * pace * to_seconds(spell.interval.length());
  if (std::min(legs[0].size(), legs[1].size()) < kFewestLegsEachWay || lossy < kFewestLegs ||
      spell.losses < kLeastShareLost * routine) {
    return;
  }
  add_outage(cable, {spell.interval.from, false});
  for (const LinkId link : {cable, opposite(cable)}) {
    for (const auto& leg : legs[index(link) % 2]) former_links_[leg] = {link, spell.interval.to};
    for (const LegId leg : flows.legs().on(link)) {
      former_links_[{flows.flow(leg).id, leg_direction(leg)}] = {link, spell.interval.to};
    }
  }
}

void LinkHistory::on_tick(Time now, const FlowTable& flows, std::span<const FreshLoss> losses,
                          double pace) {
  // A burst loses many probes on one leg at once. They say no more than a routine probe would.
  const auto beat = from_seconds(0.8 / pace);
  FreshLoss last{};
  for (const FreshLoss& loss : losses) {
    if (loss.leg == last.leg && std::chrono::abs(loss.sent_at - last.sent_at) < beat) continue;
    last = loss;
    Sighting seen{loss.sent_at, flows.flow(loss.leg).id, leg_direction(loss.leg)};
    flows.legs().path(loss.leg).each_link([&](LinkId link) { seen.links.push_back(link); });
    const auto former = former_links_.find({seen.flow, seen.direction});
    if (former != former_links_.end() &&
        std::count(seen.links.begin(), seen.links.end(), former->second.first) == 0) {
      seen.links.push_back(former->second.first);
    }
    for (const LinkId link : seen.links) {
      Spell& spell = spells_[lower_link(link)];
      if (spell.losses++ == 0) spell.interval = {loss.sent_at, loss.sent_at};
      spell.interval = {std::min(spell.interval.from, loss.sent_at),
                        std::max(spell.interval.to, loss.sent_at)};
      if (spell.sightings.size() < kMostSightings) spell.sightings.push_back(seen);
    }
  }
  // A spell stays a little after it is judged, for its neighbours to be compared with.
  for (auto& [cable, spell] : spells_) {
    if (now - spell.interval.to < kSpellOverAfter || spell.sightings.empty()) continue;
    judge(cable, spell, flows, pace);
    spell.sightings.clear();
  }
  boost::unordered::erase_if(
      spells_, [&](const auto& it) { return now - it.second.interval.to > kSpellOverAfter + 1s; });

  for (auto& [cable, outages] : outages_) {
    std::erase_if(outages, [&](const Outage& it) { return now - it.at > kMemory; });
  }
  std::erase_if(outages_, [](const auto& it) { return it.second.empty(); });
  std::erase_if(former_links_, [&](const auto& it) { return now - it.second.second > kMemory; });
}

}  // namespace fabricscope::analyzer
