#include "analyzer/detect/loss_cause.h"

#include <algorithm>

#include "analyzer/detect/cable_signs.h"
#include "analyzer/detect/degraded_port.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// What the two ends of one link counted while the probes were being lost.
struct Drops {
  enum class Cause : uint8_t { kNone, kIngress, kQueue, kDamage };  // the surest last

  LinkId link{};
  Cause cause = Cause::kNone;
  Damage damage;
  Count out;
  Count in;
};

Drops drops_on(const Evidence& evidence, LinkId link, Interval seen, double loss_ratio,
               const LossCauseOptions& options) {
  const LinkCounters counters(evidence, link);
  const Interval counted{seen.from, seen.to + options.read_within};
  Drops drops{link, Drops::Cause::kNone, damage_on(evidence, link, counted),
              counters.sender_discards(counted), counters.receiver_discards(counted)};
  const auto accounts = [&](const Count& it) {
    if (it.total < options.fewest) return false;
    const Interval told{seen.from, std::max(it.seen.to, seen.to - kOngoingWithin)};
    return it.total >= options.least_share * loss_ratio * counters.packets(told).value_or(0);
  };
  if (accounts(drops.in)) drops.cause = Drops::Cause::kIngress;
  if (accounts(drops.out) && drops.out.total >= drops.in.total) drops.cause = Drops::Cause::kQueue;
  if (accounts(drops.damage.errors)) drops.cause = Drops::Cause::kDamage;
  return drops;
}

// Of the suspect's directions, the one with the surest cause.
Drops drops_at(const Evidence& evidence, const Candidate& suspect, Interval seen,
               const LossCauseOptions& options) {
  std::optional<Drops> surest;
  for (const LinkId link : suspect.component.directions()) {
    const Drops it = drops_on(evidence, link, seen, suspect.loss_ratio, options);
    if (!surest || std::pair(it.cause, it.damage.errors.total) >
                       std::pair(surest->cause, surest->damage.errors.total))
      surest = it;
  }
  return *surest;
}

Interval counted_for(const LocatedFault& fault, Time began, const LossCauseOptions& options) {
  return {std::min(fault.seen.from, std::max(began, fault.seen.to - 2 * options.refreshed_within)),
          fault.seen.to};
}

void count_witnesses_again(const Evidence& evidence, LocatedFault& fault) {
  fault.alternatives.clear();
  fault.witnesses.clear();
  for (const Crossing& it : fault.likeliest().crossings(evidence.legs())) {
    fault.witnesses.push_back(
        {it.leg, static_cast<float>(it.share), evidence.flows().tally(it.leg, fault.counted)});
  }
  std::stable_sort(fault.witnesses.begin(), fault.witnesses.end(),
                   [](const auto& a, const auto& b) { return a.counts.lost > b.counts.lost; });
}

// Whether both ends count what could explain the loss, and have been read since it began.
bool are_clean(const Evidence& evidence, const Component& suspect, Time since) {
  const auto counts = [&](PortId port, uint64_t metrics) {
    const PortHistory* end = evidence.ports().current(port);
    return end != nullptr && !end->periods().empty() &&
           (end->periods().back().counted & metrics) != 0 &&
           evidence.watched_until(port) >= since &&
           (end->saturated() & (metrics | bit_of(Metric::RX_SYMBOL_ERRORS))) == 0;
  };
  const std::vector<LinkId> links = suspect.directions();
  return std::all_of(links.begin(), links.end(), [&](LinkId link) {
    return counts(from_port(link), bit_of(Metric::TX_DISCARDS)) &&
           counts(to_port(link), bit_of(Metric::RX_CRC_ERRORS) | bit_of(Metric::RX_ERRORS)) &&
           !LinkCounters(evidence, link).was_interrupted({since - kOngoingWithin, evidence.now()});
  });
}

void restate(Finding& finding, const char* kind, const char* cause, std::string advice) {
  finding.description.set_kind(kind);
  finding.description.set_summary(fmt::format("{}, {}", finding.description.summary(), cause));
  finding.description.set_advice(std::move(advice));
}

void explain_ingress(const Topology& topology, const Drops& drops, bool explains,
                     Finding& finding) {
  const std::string name = topology.port_name(to_port(drops.link));
  finding.add_evidence(
      "discards",
      fmt::format("{} discarded {} sound packets on the way in, in {}.", name,
                  format_amount(drops.in.total), format_duration(drops.in.seen.length())));
  if (!explains) return;
  if (topology.is_nic(to_port(drops.link)))
    return restate(finding, "congestion", "at a receiver that cannot keep up",
                   receiver_advice(name));
  restate(finding, "packet_loss", "discarded on the way in", ingress_advice(name));
}

void note_silence(const Topology& topology, const Drops& drops, bool settled, Finding& finding) {
  const double counted = drops.damage.errors.total + drops.out.total + drops.in.total;
  finding.add_evidence(
      settled ? kCleanCounters : "counters",
      fmt::format(
          "{} and {} {} {}.", topology.port_name(from_port(drops.link)),
          topology.port_name(to_port(drops.link)), settled ? "counted" : "have so far counted",
          counted == 0 ? "no error and no discard"
                       : format_amount(counted) + " errors and discards, too few to explain it"));
}

void explain_silence(const Topology& topology, const Drops& drops, Finding& finding) {
  restate(finding, "packet_loss", "which no counter shows",
          fmt::format("Leave the cable alone: damage would show in the counters, so the packets "
                      "vanish inside {} or {}. {} Look there for a filter, a "
                      "corrupt forwarding entry or a faulty buffer; if there is none, move the "
                      "cable to other ports.",
                      topology.device(topology.from_device(drops.link)).name,
                      topology.device(topology.to_device(drops.link)).name,
                      relief_for(topology, drops.link)));
}

}  // namespace

void weigh_by_counters(const Evidence& evidence, const LossCauseOptions& options, Time began,
                       LocatedFault& fault) {
  if (evidence.ports().known().empty()) return;
  std::vector<Candidate>& candidates = fault.fault.candidates;
  const Component before = fault.likeliest();
  double all = 0;
  for (Candidate& it : candidates) {
    const bool is_wire =
        it.component.kind == Component::Kind::kLink || it.component.kind == Component::Kind::kCable;
    const Drops drops =
        is_wire ? drops_at(evidence, it, counted_for(fault, began, options), options) : Drops();
    // Errors that may have been passed on are a link's own only if the probes say so.
    if (drops.cause == Drops::Cause::kDamage ? drops.damage.is_the_cables()
                                             : drops.cause != Drops::Cause::kNone)
      it.confidence *= options.odds;
    all += it.confidence;
  }
  for (Candidate& it : candidates) it.confidence /= all;
  std::stable_sort(
      candidates.begin(), candidates.end(),
      [](const Candidate& a, const Candidate& b) { return a.confidence > b.confidence; });
  if (fault.likeliest() != before) count_witnesses_again(evidence, fault);
}

void add_cause(const Evidence& evidence, const LocatedFault& fault, Time began,
               const LossShape& shape, const LossCauseOptions& options, Finding& finding) {
  if (evidence.ports().known().empty() || fault.likeliest().is_device()) return;
  const Topology& topology = evidence.topology();
  const Drops drops = drops_at(evidence, fault.fault.candidates.front(),
                               counted_for(fault, began, options), options);
  // A black hole is no queue's doing, and loss that picks its packets already has its own advice.
  const bool partial = finding.description.kind() == "packet_loss";
  const bool plain = partial && shape.kind == LossShape::kAny;
  switch (drops.cause) {
    case Drops::Cause::kDamage:
      add_damage_evidence(evidence, drops.link, drops.damage, finding);
      if (shape.kind == LossShape::kAny || shape.kind == LossShape::kLarge)
        restate(finding, "corruption", "from damaged frames", cable_advice(evidence, drops.link));
      return;
    case Drops::Cause::kQueue:
      add_queue_evidence(evidence, drops.link, drops.out, finding);
      if (plain || (partial && shape.kind != LossShape::kSomeFlows &&
                    (fault.behind_a_queue ||
                     !signs_of_a_queue(evidence, drops.link, drops.out.seen).empty()))) {
        restate(finding, "congestion", "from a full queue", queue_advice(topology, drops.link));
        blame_a_bottleneck(evidence, drops.link, finding);
      }
      return;
    case Drops::Cause::kIngress:
      explain_ingress(topology, drops, plain, finding);
      return blame_a_bottleneck(evidence, drops.link, finding);
    case Drops::Cause::kNone:
      break;
  }
  const bool one_place =
      std::all_of(finding.subjects.begin(), finding.subjects.end(),
                  [&](const std::string& it) { return it == finding.subjects[0]; });
  if (!one_place ||
      !are_clean(evidence, fault.likeliest(),
                 std::max(began + options.read_within, fault.seen.to - kOngoingWithin)))
    return;
  const bool settled =
      are_clean(evidence, fault.likeliest(),
                std::max(began + options.refreshed_within, fault.seen.to - kOngoingWithin));
  note_silence(topology, drops, settled, finding);
  if (settled && plain && !fault.behind_a_queue) explain_silence(topology, drops, finding);
}

}  // namespace fabricscope::analyzer
