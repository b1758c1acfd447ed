#include "analyzer/detect/pfc_storm.h"

#include <algorithm>

#include "analyzer/detect/degraded_port.h"
#include "analyzer/detect/pause_account.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

using Origin = PauseTree::Origin;

// One reading's worth of pauses is a hiccup, unless a watchdog fired.
constexpr Duration kShortestStorm = 16s;
constexpr Duration kNever = 24h;
// The paused links into a switch together carry this much of one link when it is still forwarding.
constexpr double kForwardingLoad = 0.5;
// That the origin is one of the switches where the counters end, and not beyond them.
constexpr double kUnseenConfidence = 0.5;
constexpr const char* kUnseenEvidence = "unseen";

Finding describe_receiver(const Topology& topology, const PauseTree& tree) {
  const PausedLink& root = tree.roots[0];
  const Component suspect = receiver_of(topology, tree);
  const std::string name = suspect.name(topology);
  Finding finding;
  finding.add_suspect(topology, suspect, 1);
  finding.describe("pfc_storm", "page",
                   fmt::format("Pause storm from {}, which {}", name,
                               root.tripped ? "has tripped the PFC watchdog"
                                            : "stops its link " + paused_share(root, root.share) +
                                                  " of the time"),
                   fmt::format("Look at this receiver, and leave the cables and switches alone: {} "
                               "is not draining what it receives. Disabling {} "
                               "frees the fabric at once. Then look for a hung host, a PCIe fault "
                               "or stuck firmware, and turn on the PFC watchdog.",
                               name, topology.port_name(from_port(tree.roots[0].link))));
  return finding;
}

Finding describe_switch(const Topology& topology, const PauseTree& tree) {
  const std::string& name = topology.device(tree.device).name;
  Finding finding;
  finding.add_suspect(topology, Component::device(topology, tree.device), 1);
  finding.describe(
      "pfc_storm", "page",
      fmt::format("Pause storm from {}, which stops {}", name, count_of(tree.roots.size(), "link")),
      fmt::format("Leave the cables alone: {} pauses its neighbours, though nothing pauses it and "
                  "none of its links is full. Route "
                  "traffic around it, and read its buffer use, its PFC watchdog and its log.",
                  name));
  return finding;
}

Finding describe_cycle(const Topology& topology, const PauseTree& tree) {
  Finding finding;
  std::vector<std::string> names;
  for (const PausedLink& it : tree.roots) {
    finding.add_suspect(topology, Component::link(it.link),
                        1.0 / static_cast<double>(tree.roots.size()));
    names.push_back(topology.device(topology.from_device(it.link)).name);
  }
  const bool stuck = std::all_of(tree.roots.begin(), tree.roots.end(),
                                 [](const PausedLink& it) { return it.is_stuck(); });
  finding.describe("pfc_storm", "page",
                   fmt::format("{} among {}", stuck ? "PFC deadlock" : "Pauses go round in a ring",
                               list_of(names)),
                   fmt::format("Leave the hardware alone: each of these switches waits for the "
                               "next{}. Bouncing {} breaks the ring. Then look for "
                               "the route that goes down and up again, as after a link failure or "
                               "with flooding, and turn on the PFC watchdog.",
                               stuck ? ", and that will not clear by itself" : "",
                               topology.port_name(from_port(tree.roots[0].link))));
  return finding;
}

Finding describe_unseen(const Topology& topology, std::span<const PauseTree> trees) {
  Finding finding;
  std::vector<std::string> names;
  for (const PauseTree& it : trees) {
    finding.add_suspect(topology, Component::device(topology, it.device),
                        kUnseenConfidence / static_cast<double>(trees.size()));
    names.push_back(topology.device(it.device).name);
  }
  finding.describe("pfc_storm", "page",
                   fmt::format("Pause storm at or beyond {}", list_of(names, 3)),
                   "The pauses cannot be followed further, since not every link out of there has "
                   "pause counters. Read those by hand, and follow the "
                   "link that is paused most to the port that starts it. With a poller for these "
                   "switches, that port would be named here.");
  finding.add_evidence(
      kUnseenEvidence,
      fmt::format("Some links out of {} have no current pause counters at either end.",
                  list_of(names)));
  return finding;
}

Duration time_to_confirm(const PauseTree& tree, const PfcStormOptions& options) {
  double load = 0;
  bool tripped = false;
  for (const PausedLink& it : tree.roots) {
    load += it.load.value_or(0);
    tripped |= it.tripped;
  }
  if (tripped) return kShortestStorm;
  if (tree.seen().length() < kShortestStorm) return kNever;
  const bool forwarding = tree.origin != Origin::kReceiver && load >= kForwardingLoad;
  return forwarding ? options.confirm_forwarding_for : options.confirm_for;
}

}  // namespace

std::vector<Finding> PfcStormDetector::find(const Evidence& evidence) {
  const Topology& topology = evidence.topology();
  std::vector<Finding> findings;
  const auto add = [&](Finding finding, const PauseTree& tree) {
    add_tree_evidence(topology, tree, finding);
    cover_tree(topology, tree, finding);
    finding.confirm_for = time_to_confirm(tree, options_);
    findings.push_back(std::move(finding));
  };
  std::vector<PauseTree> unseen;
  for (const PauseTree& tree : pauses_->trees(evidence)) {
    if (!tree.is_stalled()) continue;
    if (tree.origin == Origin::kReceiver) {
      add(describe_receiver(topology, tree), tree);
      blame_a_bottleneck(evidence, tree.roots[0].link, findings.back());
    }
    if (tree.origin == Origin::kSwitch) add(describe_switch(topology, tree), tree);
    if (tree.origin == Origin::kCycle) add(describe_cycle(topology, tree), tree);
    if (tree.origin == Origin::kUnseen) unseen.push_back(tree);
  }

  // Where the counters end, the pauses most likely lead on to an origin that is known.
  std::stable_sort(unseen.begin(), unseen.end(),
                   [](const PauseTree& a, const PauseTree& b) { return a.device < b.device; });
  if (!unseen.empty() && findings.empty()) {
    add(describe_unseen(topology, unseen), unseen[0]);
  } else if (!unseen.empty()) {
    findings[0].add_evidence("spread",
                             fmt::format("Links into {} are stalled too. Those cannot be followed "
                                         "further, and are taken to be part of this.",
                                         count_of(unseen.size(), "more device")));
  }
  for (const PauseTree& tree : unseen) cover_tree(topology, tree, findings[0]);
  uncover_origins(findings);
  return findings;
}

std::vector<Component> places_in_storm(const Topology& topology, const stored::Tracked& tracked) {
  std::vector<Component> places;
  if (tracked.detector() != PfcStormDetector::kName) return places;
  if (const auto origin = first_suspect(topology, tracked.incident())) places.push_back(*origin);
  for (const std::string& name : tracked.covers()) {
    const auto device = topology.find_device(name);
    if (device && !topology.device(*device).is_host)
      places.push_back(Component::device(topology, *device));
  }
  return places;
}

bool PfcStormDetector::accounts_for(Time since, const Symptom& symptom) const {
  const bool follows = symptom.kind == "packet_loss" || symptom.kind == "black_hole" ||
                       symptom.kind == "latency" || symptom.kind == "congestion";
  return symptom.kind == "pfc_storm" ||
         (follows && symptom.since >= since - options_.symptoms_lead_by);
}

bool PfcStormDetector::continues(const Evidence& /*evidence*/, const stored::Tracked& open,
                                 const Finding& finding, bool confirmed) const {
  if (open.subjects(0) == finding.subjects[0]) return confirmed || open.detector() == name();
  // Losing sight of its origin is no reason to forget it.
  if (open.detector() == name() && has_evidence(finding.description, kUnseenEvidence)) return true;
  return confirmed && accounts_for(finding.seen.from, symptom_of(open.incident()));
}

bool PfcStormDetector::revise(const Evidence& /*evidence*/, const stored::Tracked& open,
                              Finding& finding) const {
  const api::Incident& incident = open.incident();
  if (open.detector() != name() || !has_evidence(finding.description, kUnseenEvidence) ||
      has_evidence(incident, kUnseenEvidence))
    return true;
  // The pauses go on, and can no longer be followed to where they were seen to begin.
  finding.description = incident;
  finding.subjects.assign(open.subjects().begin(), open.subjects().end());
  finding.covers.assign(open.covers().begin(), open.covers().end());
  return true;
}

std::optional<std::string> PfcStormDetector::why_over(const Evidence& /*evidence*/,
                                                      const Component& /*suspect*/,
                                                      const stored::Tracked& /*tracked*/) const {
  return fmt::format("it has stalled no link for {}", format_duration(options_.quiet_for));
}

}  // namespace fabricscope::analyzer
