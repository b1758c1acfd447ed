#include "analyzer/detect/avoided_links.h"

#include <algorithm>
#include <cmath>

#include "analyzer/detect/hash_polarization.h"
#include "common/fabric/provisional.h"
#include "common/fabric/tiers.h"

namespace fabricscope::analyzer {
namespace {

// Traces this close together saw the same routes.
constexpr Duration kSameRoutes = 2s;
// A leg that had no choice says no more than one that had two.
constexpr double kMostShare = 0.5;
// A flow that went unanswered this lately may still be in a black hole.
constexpr Duration kDarkFor = 12s;
constexpr double kDrainedNats = 6;  // as for link_down

// How many legs have been traced out of the switch since then, by the leaf that they end at.
std::map<DeviceId, uint32_t> fresh_legs_from(const Evidence& evidence, DeviceId device,
                                             Time since) {
  const Topology& topology = evidence.topology();
  const FlowTable& flows = evidence.flows();
  std::map<DeviceId, uint32_t> counts;
  for (const PortId port : topology.device(device).ports) {
    if (topology.is_nic(far_end(port))) continue;
    for (const LegId leg : flows.legs().on(link_from(port))) {
      // With no source port its path is a subnet manager's choice, and not a hash's.
      if (flows.state(leg).source_port != 0 && flows.state(leg).traced_at >= since)
        ++counts[topology.owner(far_end(flows.receiver(leg)))];
    }
  }
  return counts;
}

// Behind a silent switch or a black hole, legs may be crossing the link unseen.
bool may_be_crossed_unseen(const Evidence& evidence, const AvoidedLink& avoided, Time since) {
  const FlowTable& flows = evidence.flows();
  std::vector<Crossing> crossings;
  evidence.legs().add_crossings(avoided.link, crossings);
  double hidden = 0;
  for (const Crossing& it : crossings) {
    if (flows.flow(it.leg).retired()) continue;
    if (flows.state(it.leg).traced_at >= since) ++hidden;
    // A trace into a black hole takes longer than the others.
    const FlowLosses* losses = flows.losses_of(slot_of(it.leg));
    if (flows.may_be_lossy(it.leg) && evidence.now() - losses->dark_at() < kDarkFor) return true;
  }
  return hidden >= avoided.expected / 4;
}

}  // namespace

void add_starving_switches(const Topology& topology, const api::Incident& incident,
                           StarvingSwitches& starving) {
  if (incident.kind() != HashPolarizationDetector::kName) return;
  for (const api::Suspect& it : incident.suspects()) {
    const auto device = topology.find_device(it.name());
    if (device && !serves_nics(topology, *device)) starving.insert(*device);
  }
}

LinksOutOfUse find_links_out_of_use(const Evidence& evidence, const StarvingSwitches& starving) {
  LinksOutOfUse out;
  for (const AvoidedLink& it : find_avoided_links(evidence, starving, kDrainedNats))
    out[it.link] = "drained";
  for (const PortId port : evidence.ports().down()) {
    const PortHistory* own = evidence.ports().current(port);
    const PortHistory* far = evidence.ports().current(far_end(port));
    if (own == nullptr) continue;
    const bool disabled =
        own->level(Metric::ENABLED) == 0 || (far != nullptr && far->level(Metric::ENABLED) == 0);
    out[link_from(port)] = out[link_into(port)] = disabled ? "disabled" : "down";
  }
  return out;
}

bool is_traced_since(const Evidence& evidence, LinkId link, Time since) {
  const FlowTable& flows = evidence.flows();
  const auto legs = flows.legs().on(link);
  return std::any_of(legs.begin(), legs.end(), [&](LegId leg) {
    return !flows.flow(leg).retired() && flows.state(leg).traced_at >= since;
  });
}

std::vector<AvoidedLink> find_avoided_links(const Evidence& evidence,
                                            const StarvingSwitches& starving, double margin) {
  const Topology& topology = evidence.topology();
  const Routes& routes = evidence.routes();
  std::map<DeviceId, std::vector<AvoidedLink>> empty;
  for (const auto& [link, since] : evidence.links().vacated()) {
    if (starving.contains(topology.from_device(link))) continue;
    // Legs leave a stand-in's link when they are understood better, not when it fails.
    if (!joins_stand_in(topology, from_port(link)) && !is_traced_since(evidence, link, Time()))
      empty[topology.from_device(link)].push_back({link, since});
  }
  std::vector<AvoidedLink> avoided;
  for (auto& [device, links] : empty) {
    Time since = Time::max();
    for (const AvoidedLink& it : links) since = std::min(since, it.since - kSameRoutes);
    const auto fresh = fresh_legs_from(evidence, device, since);
    for (AvoidedLink& it : links) {
      double nats = 0;
      for (const auto& [leaf, count] : fresh) {
        const Routes::Ways all = routes.ways(device, leaf);
        const Routes::Ways across = routes.ways(topology.to_device(it.link), leaf);
        if (across.links + 1 != all.links) continue;
        const double share = std::min(across.count / all.count, kMostShare);
        nats -= count * std::log1p(-share);
        it.detours += count;
        it.expected += count * share;
      }
      if (nats >= margin + std::log(topology.link_count()) &&
          !may_be_crossed_unseen(evidence, it, since)) {
        avoided.push_back(it);
      }
    }
  }
  return avoided;
}

}  // namespace fabricscope::analyzer
