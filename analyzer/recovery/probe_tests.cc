#include "analyzer/recovery/probe_tests.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "analyzer/localize/component_set.h"
#include "analyzer/probing/loss_limits.h"
#include "analyzer/recovery/targets.h"

namespace fabricscope::recovery {
namespace {

using analyzer::ComponentSet;
using analyzer::Crossing;
using analyzer::FlowTable;
using analyzer::LegId;

constexpr size_t kMostWitnesses = 64;
// Fewer may be one passing clump.
constexpr double kFewestTellingLosses = 10;
constexpr double kStrayLosses = 2;

// The switch at one end of a cable, or beside a switch.
Component neighbour_of(const Topology& topology, const Component& suspect) {
  const std::vector<PortId> ports = suspect.ports(topology);
  if (ports.empty()) return suspect;
  const PortId port = suspect.is_device() ? far_end(ports[0]) : ports[0];
  return Component::device(topology, topology.owner(topology.is_nic(port) ? far_end(port) : port));
}

// Their losses are no evidence about the suspect.
ComponentSet other_faults(const Situation& situation, const Component& suspect, Time known_by) {
  const Topology& topology = situation.topology();
  ComponentSet others;
  for (const OpenFault& it : situation.faults) {
    const bool loses = it.incident().has_loss_ratio() || it.incident().kind() == "link_flap";
    if (loses && it.suspect && it.detected_at() <= known_by &&
        !contains(topology, suspect, *it.suspect))
      others.add(*it.suspect);
  }
  return others;
}

using Slots = std::vector<analyzer::FlowSlot>;

Slots clear_of(const Evidence& evidence, Slots slots, const ComponentSet& faults) {
  std::erase_if(slots, [&](analyzer::FlowSlot slot) {
    return std::ranges::any_of(std::array{Direction::kForward, Direction::kReverse}, [&](auto way) {
      const Path& path = evidence.legs().path(analyzer::leg_of(slot, way));
      return faults.greatest_share(evidence.routes(), path) > 0;
    });
  });
  return slots;
}

// A fault that shows up later on most of them may be the one that the suspect was blamed for.
Slots impartial(const Situation& situation, const stored::Action& action, const Component& suspect,
                const Slots& slots) {
  const Evidence& evidence = situation.evidence;
  Slots of_old = clear_of(
      evidence, slots, other_faults(situation, suspect, from_micros(action.effect_evidence_us())));
  Slots of_all = clear_of(evidence, slots, other_faults(situation, suspect, Time::max()));
  return 2 * of_all.size() >= of_old.size() ? of_all : of_old;
}

Slots present_witnesses(const Situation& situation, const stored::Action& action,
                        const Component& suspect) {
  const FlowTable& flows = situation.evidence.flows();
  Slots slots;
  for (const uint64_t id : action.witnesses()) {
    const auto slot = flows.find(FlowId{id});
    if (slot && !flows.flow(*slot).retired()) slots.push_back(*slot);
  }
  slots = impartial(situation, action, suspect, slots);
  // The flows of a host's link have nowhere else to go.
  if (!slots.empty() || action.shown().target().has_host()) return slots;
  for (const LegId leg : neighbour_of(situation.topology(), suspect).certain_legs(flows.legs())) {
    if (slots.size() < kMostWitnesses && !flows.flow(leg).retired())
      slots.push_back(analyzer::slot_of(leg));
  }
  return impartial(situation, action, suspect, slots);
}

}  // namespace

void choose_witnesses(const Situation& situation, const Component& suspect,
                      stored::Action& action) {
  const FlowTable& flows = situation.evidence.flows();
  std::vector<Crossing> crossings = suspect.crossings(flows.legs());
  std::erase_if(crossings, [&](const Crossing& it) { return flows.flow(it.leg).retired(); });
  std::ranges::stable_sort(crossings, std::greater(), [&](const Crossing& it) {
    return std::pair(flows.may_be_lossy(it.leg), it.share);
  });
  action.clear_witnesses();
  for (size_t at = 0; at < std::min(crossings.size(), kMostWitnesses); ++at)
    action.add_witnesses(number(flows.flow(crossings[at].leg).id));

  // A black hole hides paths, but no path is traced where none of them is known.
  std::vector<LegId> nearby =
      neighbour_of(situation.topology(), suspect).certain_legs(flows.legs());
  action.set_traced(!host_at(situation.topology(), suspect) &&
                    std::ranges::any_of(nearby,
                                        [&](LegId leg) {
                                          const Path& path = flows.legs().path(leg);
                                          return path.exact() && path.length() > 2 &&
                                                 flows.state(leg).traced_at != Time();
                                        }) &&
                    !situation.evidence.last_tick().sprayed());
}

double tested_ratio(const stored::Action& action) {
  constexpr double kForOtherKinds = 1e-3;
  const api::Incident& incident = action.shown().incident();
  return std::clamp(incident.has_loss_ratio() ? incident.loss_ratio() : kForOtherKinds, 2e-4, 0.02);
}

Testimony hear_witnesses(const Situation& situation, const stored::Action& action,
                         const Component& suspect, Interval interval) {
  const FlowTable& flows = situation.evidence.flows();
  Testimony testimony;
  double links = 0;
  for (const analyzer::FlowSlot slot : present_witnesses(situation, action, suspect)) {
    Tally own{flows.delivered(slot, interval), 0};
    if (const analyzer::FlowLosses* losses = flows.losses_of(slot)) {
      for (const analyzer::Loss& it : losses->all()) {
        if (it.direction && interval.contains(it.sent_at)) own += {1, 1};
      }
    }
    testimony.probes += own;
    links += own.sent * 2 * flows.legs().path(analyzer::leg_of(slot, Direction::kForward)).length();
  }
  // In a storm the background is itself made of faults.
  const double ratio = tested_ratio(action);
  const double allowed =
      testimony.probes.sent * ratio / 4 + 2 * links * std::min(situation.background, ratio / 50);
  testimony.lossy = testimony.probes.lost >= std::max(kFewestTellingLosses, allowed);
  testimony.clean = !testimony.lossy && testimony.probes.lost <= allowed + kStrayLosses;
  return testimony;
}

Crossed count_crossings(const Situation& situation, const stored::Action& action,
                        const Component& suspect, Time changed_at, Interval interval) {
  const FlowTable& flows = situation.evidence.flows();
  const ComponentSet others = other_faults(situation, suspect, Time::max());
  const double ratio = tested_ratio(action);
  Crossed crossed;
  for (const Crossing& it : suspect.crossings(flows.legs())) {
    const Path& path = flows.legs().path(it.leg);
    if (action.traced() && (it.share < 1 || flows.state(it.leg).traced_at < changed_at)) continue;
    if (others.greatest_share(situation.evidence.routes(), path) == 1) continue;
    const Tally own = flows.tally(it.leg, interval);
    crossed.probes += {own.sent * it.share, own.lost * it.share};
    crossed.nats +=
        analyzer::recovery_nats(own, situation.background * path.length(), ratio * it.share);
  }
  return crossed;
}

}  // namespace fabricscope::recovery
