#include "analyzer/detect/probe_loss.h"

#include <algorithm>
#include <cmath>

#include "analyzer/detect/loss_account.h"
#include "analyzer/detect/refusing_nic.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// By now every agent has reported on a moment, and its unanswered probes have been judged.
constexpr Duration kSettledAfter = 22s;
// Under a ratio of 1 a single delivery would prove recovery.
constexpr double kHighestTestedRatio = 0.5;

}  // namespace

std::vector<Finding> ProbeLossDetector::detect(const Evidence& evidence) {
  const std::vector<LocatedFault> faults = search_losses(evidence, options_.search);
  std::vector<Finding> findings;
  faulty_.clear();
  for (const LocatedFault& fault : faults) {
    if (evidence.now() - fault.seen.to > options_.current_for) continue;
    faulty_.push_back(fault.likeliest());
    findings.push_back(account_for(evidence, fault, faults, options_));
  }
  for (Finding& refusing : find_refusing_nics(evidence, options_)) {
    const auto same_cable = [&](const Finding& it) {
      return it.subjects[0] == refusing.subjects[0];
    };
    if (std::none_of(findings.begin(), findings.end(), same_cable)) {
      findings.push_back(std::move(refusing));
    }
  }
  return findings;
}

// When one direction of a cable drops everything, its ends soon forget each other's MAC address and
// the other direction stops as well. The direction that failed first is still the one to repair.
void ProbeLossDetector::revise(const api::Incident& open, Finding& finding) const {
  const api::Suspect& before = open.suspects(0);
  const api::Suspect& now = finding.description.suspects(0);
  const size_t arrow = before.name().find("->");
  if (open.kind() != "black_hole" || before.type() != "link" || now.type() != "link" ||
      before.name().find("<->") != std::string::npos) {
    return;
  }
  const std::string from = before.name().substr(0, arrow);
  const std::string to = before.name().substr(arrow + 2);
  const auto is_the_cable = [&](const api::Suspect& it) {
    return it.name() == from + "<->" + to || it.name() == to + "<->" + from;
  };
  // The other direction may come first only because nothing is sent this way any more.
  const auto& suspects = finding.description.suspects();
  if (!is_the_cable(now) && (now.name() != to + "->" + from ||
                             std::none_of(suspects.begin(), suspects.end(), is_the_cable)))
    return;
  finding.description = open;
  const auto is_note = [](const api::Evidence& it) {
    return it.type() == "direction" || it.type() == "recovery";
  };
  auto& evidence = *finding.description.mutable_evidence();
  evidence.erase(std::remove_if(evidence.begin(), evidence.end(), is_note), evidence.end());
  finding.add_evidence("direction",
                       "The other direction has since failed too, as it does when ARP or neighbour "
                       "discovery cannot cross the cable. The counts above are from before that.");
}

std::optional<std::string> ProbeLossDetector::recovered(const Evidence& evidence,
                                                        stored::Tracked& tracked) const {
  const Topology& topology = evidence.topology();
  const api::Incident& incident = tracked.incident();
  const auto component =
      Component::find(topology, incident.suspects(0).type(), incident.suspects(0).name());
  if (!component) return "its suspect is no longer in the topology";

  // Wald's sequential test, floored at zero, over the probes that have not been scored yet.
  stored::Recovery& recovery = *tracked.mutable_recovery();
  const Time last_seen = from_timestamp(incident.last_seen_at());
  const Interval fresh{std::max(last_seen + 1s, from_micros(recovery.scored_until_us()) + 1us),
                       evidence.now() - kSettledAfter};
  if (fresh.length() > Duration()) {
    Tally tally;
    for (const Witness& witness : witnesses_of(evidence)) {
      const auto crosses = [&](const Component& it) {
        return it.share(topology, *witness.paths) == 1;
      };
      const double share = component->share(topology, *witness.paths);
      if (share == 0 || std::any_of(faulty_.begin(), faulty_.end(), crosses)) continue;
      const Tally own = witness.tally(fresh);
      tally += {own.sent * share, own.lost * share};
    }
    const double ratio = std::min(incident.loss_ratio(), kHighestTestedRatio);
    const double nats = tally.sent * ratio * 2 / 3 - tally.lost * std::log(3);
    recovery.set_score(std::max(0.0, recovery.score() + nats));
    recovery.set_scored_until_us(to_micros(fresh.to));
    recovery.set_sent(recovery.sent() + tally.sent);
    recovery.set_lost(recovery.lost() + tally.lost);
  }
  if (evidence.now() - last_seen < options_.quiet_for) return std::nullopt;
  if (recovery.score() < options_.recovery_nats) {
    if (incident.evidence().rbegin()->type() != "recovery") {
      api::Evidence& note = *tracked.mutable_incident()->add_evidence();
      note.set_type("recovery");
      note.set_text(
          "Too few probes have crossed it since to show that it is well. If it is out of "
          "service, the incident resolves once it carries traffic again.");
    }
    return std::nullopt;
  }
  const Tally since{recovery.sent(), recovery.lost()};
  return fmt::format(
      "{} crossed it since, and {} lost", count_of(since.whole_sent(), "probe"),
      since.whole_lost() == 0 ? "none was" : format_count(since.whole_lost()) + " were");
}

}  // namespace fabricscope::analyzer
