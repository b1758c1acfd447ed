#include "analyzer/detect/loop_loss.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// Long enough for all of a dead switch's cables to be reported, and to be taken together.
constexpr Duration kLoopLossConfirmedFor = 3s;
// Shorter than it takes to clear an entry, so a switch's cables do not return as faults of their
// own.
constexpr Duration kLoopLossCurrentFor = 15s;
// Another detector that is this sure of its first suspect keeps its finding.
constexpr double kSureOfItsOwn = 0.9;

struct LoopLosses {
  Interval seen{Time::max(), Time()};
  Tally tally;
  size_t dead = 0;
  bool has_worked = false;
};

LoopLosses losses_of(const LoopTable& loops, const LoopTable::Fault& fault) {
  LoopLosses sum;
  for (const PortId cable : fault.cables) {
    const LoopTable::Denial& it = loops.denied().at(cable);
    sum.seen = {std::min(sum.seen.from, it.since), std::max(sum.seen.to, it.lost_at)};
    sum.tally += it.tally;
    sum.dead += it.is_dead() ? 1 : 0;
    sum.has_worked |= it.has_worked;
  }
  return sum;
}

std::optional<PortId> nic_of_cable(const Topology& topology, PortId cable) {
  for (const PortId end : {cable, far_end(cable)}) {
    if (topology.is_nic(end)) return end;
  }
  return std::nullopt;
}

void describe_looped_switch(const Evidence& evidence, const LoopTable::Fault& fault,
                            DeviceId device, const LoopLosses& losses, Finding& finding) {
  const Planes& planes = evidence.loops().planes();
  const Device& it = evidence.topology().device(device);
  const bool is_dead = 2 * losses.dead > fault.cables.size();
  const bool is_up = std::ranges::any_of(it.ports, [&](PortId port) {
    const PortHistory* far = evidence.ports().current(far_end(port));
    return far != nullptr && far->level(Metric::UP) == 1;
  });
  finding.describe(
      is_dead ? "black_hole" : "packet_loss", planes.is_leaf(device) ? "page" : "ticket",
      is_dead ? fmt::format("{} {} nothing, in plane {}", it.name,
                            is_up ? "has its links up and forwards" : "forwards", planes.of(device))
              : fmt::format("{} loses {} of its loop probes, in plane {}", it.name,
                            format_percent(losses.tally.ratio()), planes.of(device)),
      fmt::format(
          "No one cable explains it. Check that {} has power. If it is up, read its log and "
          "its SRv6 routes, and restart it.",
          it.name));
  finding.add_evidence(
      "loops",
      fmt::format("Loops fail on {} of its {}: {} of {} were lost.",
                  format_count(fault.cables.size()), count_of(it.ports.size(), "cable"),
                  format_count(losses.tally.whole_lost()),
                  count_of(losses.tally.whole_sent(), "probe")),
      losses.tally);
}

void describe_looped_cable(const Evidence& evidence, PortId cable, const LoopLosses& losses,
                           Finding& finding) {
  const Topology& topology = evidence.topology();
  const bool is_own = nic_of_cable(topology, cable).has_value();
  const std::string name = topology.cable_name(link_from(cable));
  const uint32_t plane = evidence.loops().planes().of_cable(cable);
  finding.describe(
      losses.dead > 0 ? "black_hole" : "packet_loss",
      !is_own ? "info" : (losses.dead > 0 ? "page" : "ticket"),
      losses.dead > 0 ? fmt::format("{} carries nothing, in plane {}", name, plane)
                      : fmt::format("{} loss on {}, there and back, in plane {}",
                                    format_percent(losses.tally.ratio()), name, plane),
      fmt::format(
          "{} Read the state and the errors of {} and {}, then reseat, clean or replace the "
          "cable and its transceivers.",
          is_own ? "Its NIC has lost this plane."
                 : "A transport that follows the denylist goes round it, so it can wait.",
          topology.port_name(cable), topology.port_name(far_end(cable))));
  finding.add_evidence(
      "loops",
      fmt::format("{} of {} across it and back were lost{}. A loop cannot tell which way.",
                  format_count(losses.tally.whole_lost()),
                  count_of(losses.tally.whole_sent(), "loop probe"),
                  is_own ? "" : ", while the same NICs' loops through the leaf alone came back"),
      losses.tally);
}

}  // namespace

bool is_on_the_denylist(const Evidence& evidence, const Component& place) {
  const LoopTable& loops = evidence.loops();
  if (loops.denied().empty()) return false;
  const std::vector<PortId> ports = place.ports(evidence.topology());
  return std::ranges::all_of(ports, [&](PortId port) { return loops.is_denied(port); });
}

bool is_loss_of_unsure_place(const api::Incident& incident) {
  return (incident.kind() == "packet_loss" || incident.kind() == "black_hole") &&
         incident.suspects(0).confidence() < kSureOfItsOwn;
}

bool is_settled_by_loops(const Evidence& evidence, const Finding& finding) {
  const api::Incident& found = finding.description;
  if (evidence.loops().denied().empty() || !is_loss_of_unsure_place(found)) return false;
  return std::ranges::any_of(found.suspects(), [&](const api::Suspect& it) {
    const auto place = place_of(evidence.topology(), it);
    return place && is_on_the_denylist(evidence, *place);
  });
}

std::vector<Finding> LoopLossDetector::detect(const Evidence& evidence) {
  const Topology& topology = evidence.topology();
  std::vector<Finding> findings;
  for (const LoopTable::Fault& fault : evidence.loops().faults()) {
    const LoopLosses losses = losses_of(evidence.loops(), fault);
    // With no carrier there are no probes, and its agent's word makes the incident.
    if (evidence.now() - losses.seen.to > kLoopLossCurrentFor || losses.tally.lost == 0) continue;
    Finding& finding = findings.emplace_back(Finding{.seen = losses.seen});
    finding.confirm_for = kLoopLossConfirmedFor;
    if (fault.device) {
      finding.add_suspect(topology, Component::device(topology, *fault.device), 1);
      describe_looped_switch(evidence, fault, *fault.device, losses, finding);
    } else {
      finding.add_suspect(topology, Component::cable(link_from(fault.cables[0])), 1);
      describe_looped_cable(evidence, fault.cables[0], losses, finding);
    }
    if (losses.has_worked) continue;
    finding.add_evidence("segments",
                         "No loop across it is known to have come back. If it is new, check that "
                         "the switches have the segments that the topology gives them.");
  }
  return findings;
}

// The other detectors can tell a direction or a cause.
bool LoopLossDetector::revise(const Evidence& /*evidence*/, const stored::Tracked& open,
                              Finding& finding) const {
  return open.detector() == name() || gives_way(open) || is_loss_of_unsure_place(open.incident()) ||
         finding.seen.to > from_timestamp(open.incident().last_seen_at()) + kHandOverAfter;
}

std::optional<std::string> LoopLossDetector::recovered(const Evidence& evidence,
                                                       stored::Tracked& tracked) const {
  const LoopTable& loops = evidence.loops();
  const auto suspect = first_suspect(evidence.topology(), tracked.incident());
  if (!suspect) return "its suspect is no longer in the topology";
  if (loops.planes().count() == 0) return "the topology no longer has segments to probe it by";
  if (is_on_the_denylist(evidence, *suspect) ||
      evidence.now() - from_timestamp(tracked.incident().last_seen_at()) <= kLoopLossCurrentFor)
    return std::nullopt;
  const std::vector<PortId> ports = suspect->ports(evidence.topology());
  if (std::ranges::any_of(ports,
                          [&](PortId it) { return loops.is_probed(it) && !loops.is_denied(it); }))
    return "its loop probes come back again, and it is off the denylist";
  note_unproven_recovery(*tracked.mutable_incident(), "No loop probe is crossing it.");
  return std::nullopt;
}

}  // namespace fabricscope::analyzer
