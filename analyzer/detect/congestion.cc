#include "analyzer/detect/congestion.h"

#include <boost/range/adaptor/reversed.hpp>

#include "analyzer/detect/cable_signs.h"
#include "analyzer/detect/degraded_port.h"
#include "analyzer/detect/pause_account.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

Finding describe_discards(const Evidence& evidence, LinkId link, const Count& discards,
                          bool at_receiver, const CongestionOptions& options) {
  const Topology& topology = evidence.topology();
  const std::string receiver = topology.port_name(to_port(link));
  const std::string amount = fmt::format("{} packets in {}", format_amount(discards.total),
                                         format_duration(discards.seen.length()));
  const double packets = LinkCounters(evidence, link).packets(discards.seen).value_or(0);
  const double ratio = packets > 0 ? discards.total / (packets + discards.total) : 0;
  const char* severity = ratio >= options.page_ratio ? "page" : "ticket";
  Finding finding{.seen = discards.seen};
  if (ratio > 0) finding.description.set_loss_ratio(round_to_digits(ratio, 2));
  if (!at_receiver) {
    finding.add_suspect(topology, Component::link(link), 1);
    finding.describe("congestion", severity,
                     fmt::format("A full queue dropped {} on {}", amount, topology.link_name(link)),
                     queue_advice(topology, link));
    add_queue_evidence(evidence, link, discards, finding);
    finding.add_gauge(topology, from_port(link), Metric::TX_DISCARDS);
  } else {
    const bool is_nic = topology.is_nic(to_port(link));
    finding.add_suspect(topology, is_nic ? Component::nic(to_port(link)) : Component::link(link),
                        1);
    finding.describe("congestion", severity,
                     fmt::format("{} has no room for what it receives", receiver),
                     is_nic ? receiver_advice(receiver) : ingress_advice(receiver));
    finding.add_evidence("discards",
                         fmt::format("{} discarded {} on the way in.", receiver, amount));
    finding.add_gauge(topology, to_port(link), Metric::RX_DISCARDS);
  }
  blame_a_bottleneck(evidence, link, finding);
  return finding;
}

// Whether a switch's discards on the way in are for want of room.
bool is_short_of_room(const LinkCounters& link, const Count& discards,
                      const CongestionOptions& options) {
  return discards.total >= options.least_ingress_per_second * to_seconds(discards.seen.length()) &&
         (link.receiver().total(Metric::TX_PFC_FRAMES, discards.seen) > 0 ||
          link.load(discards.seen) >= options.ingress_load);
}

Finding finding_for_tree(const Topology& topology, const PauseTree& tree,
                         const Component& suspect) {
  Finding finding;
  finding.add_suspect(topology, suspect, 1);
  add_tree_evidence(topology, tree, finding);
  cover_tree(topology, tree, finding);
  return finding;
}

// The unbroken run of heavily marked periods that ends with the last.
std::optional<Interval> marked_spell(const PortHistory& port, double least_share) {
  std::optional<Interval> spell;
  for (const Period& it : boost::adaptors::reverse(port.periods())) {
    const double packets = it.count(Metric::TX_PACKETS).value_or(0);
    if (packets == 0 || it.count(Metric::TX_ECN_MARKS).value_or(0) < least_share * packets) break;
    spell = it.span.joined(spell.value_or(it.span));
  }
  return spell;
}

}  // namespace

void CongestionDetector::find_discards(const Evidence& evidence,
                                       std::vector<Finding>& findings) const {
  const Interval window{evidence.now() - options_.window, evidence.now()};
  const auto keep_coming = [&](const Count& it) {
    return it.total >= options_.fewest_discards && it.periods >= options_.fewest_periods &&
           it.apart >= kLongerThanABurst && evidence.now() - it.seen.to <= kOngoingWithin;
  };
  for (const auto& [port, seen_at] : evidence.ports().showing(PortTable::Sign::kDiscards)) {
    if (evidence.now() - seen_at > kOngoingWithin) continue;
    const Count out = LinkCounters(evidence, link_from(port)).sender_discards(window);
    if (keep_coming(out) && !signs_of_a_queue(evidence, link_from(port), out.seen).empty()) {
      findings.push_back(describe_discards(evidence, link_from(port), out, false, options_));
    }
    const LinkCounters inbound(evidence, link_into(port));
    const Count in = inbound.receiver_discards(window);
    if (keep_coming(in) &&
        (evidence.topology().is_nic(port) || is_short_of_room(inbound, in, options_))) {
      findings.push_back(describe_discards(evidence, link_into(port), in, true, options_));
    }
  }
}

void CongestionDetector::find_slow_receivers(const Evidence& evidence,
                                             std::vector<Finding>& findings) const {
  const Topology& topology = evidence.topology();
  std::vector<const PauseTree*> slow;
  for (const PauseTree& tree : pauses_->trees(evidence)) {
    if (tree.origin == PauseTree::Origin::kReceiver && !tree.is_stalled()) slow.push_back(&tree);
  }
  for (const PauseTree* tree : slow) {
    const PausedLink& root = tree->roots[0];
    const Component suspect = receiver_of(topology, *tree);
    if (root.seen.length() < options_.slow_receiver_for ||
        root.mean_share < options_.slow_receiver_share ||
        (slow.size() > options_.most_slow_receivers &&
         !has_incident_on(suspect.subject(topology)))) {
      continue;
    }
    const std::string name = suspect.name(topology);
    Finding& finding = findings.emplace_back(finding_for_tree(topology, *tree, suspect));
    finding.describe("congestion", "ticket",
                     fmt::format("{} is slow to receive, and pauses its link {} of the time", name,
                                 paused_share(root, root.mean_share)),
                     receiver_advice(name));
    blame_a_bottleneck(evidence, root.link, finding);
  }
}

void CongestionDetector::find_full_links(const Evidence& evidence,
                                         std::vector<Finding>& findings) const {
  const Topology& topology = evidence.topology();
  for (const PauseTree& tree : pauses_->trees(evidence)) {
    if (tree.origin != PauseTree::Origin::kFullLink || tree.seen().length() < options_.lossless_for)
      continue;
    Finding& finding =
        findings.emplace_back(finding_for_tree(topology, tree, Component::link(tree.full_link)));
    finding.describe("congestion", "info",
                     fmt::format("{} is full, and pauses hold back its senders",
                                 topology.link_name(tree.full_link)),
                     queue_advice(topology, tree.full_link));
    add_queue_evidence(evidence, tree.full_link, {.seen = tree.seen()}, finding);
  }
}

void CongestionDetector::find_marks(const Evidence& evidence,
                                    std::vector<Finding>& findings) const {
  const Topology& topology = evidence.topology();
  for (const auto& [port, seen_at] : evidence.ports().showing(PortTable::Sign::kMarks)) {
    const PortHistory* history = evidence.ports().current(port);
    const auto spell =
        history == nullptr ? std::nullopt : marked_spell(*history, options_.marked_share);
    if (!spell || spell->length() < options_.lossless_for) continue;
    const LinkId link = link_from(port);
    Finding& finding = findings.emplace_back(Finding{.seen = *spell});
    finding.add_suspect(topology, Component::link(link), 1);
    finding.describe(
        "congestion", "info",
        fmt::format("{} stays congested, and ECN slows its senders", topology.link_name(link)),
        queue_advice(topology, link));
    add_queue_evidence(evidence, link, {.seen = *spell}, finding);
    finding.add_gauge(topology, port, Metric::TX_ECN_MARKS);
  }
}

std::vector<Finding> CongestionDetector::find(const Evidence& evidence) {
  std::vector<Finding> findings;
  find_discards(evidence, findings);
  find_slow_receivers(evidence, findings);
  find_full_links(evidence, findings);
  find_marks(evidence, findings);
  uncover_origins(findings);
  return findings;
}

// A cable that is damaged or slow is still that when it is also busy.
bool CongestionDetector::revise(const Evidence& evidence, const stored::Tracked& open,
                                Finding& finding) const {
  const api::Incident& incident = open.incident();
  const std::string& severity = finding.description.base_severity();
  if (incident.kind() == "degraded_port") return severity == "page";
  if (incident.kind() == "corruption" ||
      (severity == "info" && incident.base_severity() != "info" &&
       symptom_kind(incident) != "latency"))
    return false;
  return CounterDetector::revise(evidence, open, finding);
}

bool CongestionDetector::continues(const Evidence& /*evidence*/, const stored::Tracked& open,
                                   const Finding& finding, bool /*confirmed*/) const {
  return open.subjects(0) == finding.subjects[0] || symptom_kind(open.incident()) == "latency";
}

std::optional<std::string> CongestionDetector::why_over(const Evidence& /*evidence*/,
                                                        const Component& /*suspect*/,
                                                        const stored::Tracked& /*tracked*/) const {
  return fmt::format("its counters have been calm for {}", format_duration(options_.quiet_for));
}

}  // namespace fabricscope::analyzer
