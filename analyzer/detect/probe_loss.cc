#include "analyzer/detect/probe_loss.h"

#include <algorithm>
#include <cmath>

#include "analyzer/detect/loss_breakdown.h"
#include "analyzer/detect/refusing_nic.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// By now every agent has reported on a moment, and its unanswered probes have been judged.
constexpr Duration kSettledAfter = 22s;
// Under a ratio of 1 a single delivery would prove recovery.
constexpr double kHighestTestedRatio = 0.5;
// Loss this soon after a link was last down is still that outage's.
constexpr Duration kAfterAnOutage = 10s;

// When one direction of a cable drops everything, its ends soon forget each other's MAC address and
// the other direction stops as well. The direction that failed first is still the one to repair.
bool other_direction_followed(const Topology& topology, const api::Incident& open,
                              const api::Incident& found) {
  const auto before = first_suspect(topology, open);
  const auto now = first_suspect(topology, found);
  if (open.kind() != "black_hole" || !before || before->kind != Component::Kind::kLink)
    return false;
  // One that it has changed to may be the later of the two.
  if (open.timeline(0).text().find(open.suspects(0).name()) == std::string::npos) return false;
  const Component cable = Component::cable(LinkId{before->id});
  // The other direction may come first only because nothing is sent this way any more.
  return now == cable ||
         (now == Component::link(opposite(LinkId{before->id})) &&
          std::any_of(found.suspects().begin(), found.suspects().end(),
                      [&](const api::Suspect& it) { return it.name() == cable.name(topology); }));
}

}  // namespace

void ProbeLossDetector::recall(const Evidence& evidence, std::span<const stored::Tracked> tracked) {
  resting_.clear();
  // All are reviewed together, so that those that have become one fault are seen to.
  const auto round_of = [&](Time time) { return time.time_since_epoch() / options_.review_every; };
  for (const stored::Tracked& it : tracked) {
    if (it.detector() != name() || it.incident().state() != "open" ||
        round_of(from_micros(it.last_found_us())) != round_of(evidence.now())) {
      continue;
    }
    if (auto suspect = first_suspect(evidence.topology(), it.incident())) {
      if (!suspect->is_device()) suspect = Component::cable(LinkId{suspect->id});
      resting_.push_back({*suspect, it.subjects_size() > 2});
    }
  }
}

std::vector<Finding> ProbeLossDetector::detect(const Evidence& evidence) {
  std::vector<Finding> findings;
  faulty_.clear();
  for (const KnownFault& it : resting_) faulty_.push_back(it.component);
  for (const LocatedFault& fault : search_->run(evidence, resting_)) {
    faulty_.push_back(fault.likeliest());
    const LossBreakdown breakdown(evidence, fault);
    Finding& finding = findings.emplace_back(account_for(
        evidence.topology(), fault, breakdown.shape(), fault.counted.length(), options_.account));
    finding.seen = fault.seen;
    breakdown.add_evidence(finding);
  }
  for (Finding& refusing : find_refusing_nics(evidence, search_->options(), options_.account)) {
    findings.push_back(std::move(refusing));
  }
  return findings;
}

bool ProbeLossDetector::revise(const Evidence& evidence, const stored::Tracked& open,
                               Finding& finding) const {
  const api::Incident& incident = open.incident();
  if (open.detector() != name()) {
    return incident.kind() == "latency" ||
           finding.seen.to > from_timestamp(incident.last_seen_at()) + kAfterAnOutage;
  }
  if (!other_direction_followed(evidence.topology(), incident, finding.description)) return true;
  finding.description = incident;
  const auto is_note = [](const api::Evidence& it) {
    return it.type() == "direction" || it.type() == "recovery";
  };
  auto& notes = *finding.description.mutable_evidence();
  notes.erase(std::remove_if(notes.begin(), notes.end(), is_note), notes.end());
  finding.add_evidence("direction",
                       "The other direction has since failed too, as it does when ARP or neighbour "
                       "discovery cannot cross the cable. The counts above are from before that.");
  return true;
}

// Wald's sequential test, floored at zero, over the probes that have not been scored yet.
void ProbeLossDetector::score_recovery(const Evidence& evidence, const Component& suspect,
                                       stored::Tracked& tracked) const {
  stored::Recovery& recovery = *tracked.mutable_recovery();
  const Interval fresh{std::max(from_timestamp(tracked.incident().last_seen_at()) + 1s,
                                from_micros(recovery.scored_until_us()) + 1us),
                       evidence.now() - kSettledAfter};
  if (fresh.length() <= Duration()) return;
  const double ratio = std::min(tracked.incident().loss_ratio(), kHighestTestedRatio);
  double nats = 0;
  Tally crossed;
  for (const Crossing& it : suspect.crossings(evidence.legs())) {
    const Path& path = evidence.legs().path(it.leg);
    const auto crosses = [&](const Component& other) {
      return other.share(evidence.routes(), path) == 1;
    };
    if (std::any_of(faulty_.begin(), faulty_.end(), crosses)) continue;
    const Tally own = evidence.flows().tally(it.leg, fresh);
    const double healthy = search_->background() * path.length();
    const double added = ratio * it.share;
    nats +=
        own.sent * added * 2 / 3 - own.lost * std::log((healthy + added) / (healthy + added / 3));
    crossed += {own.sent * it.share, own.lost * it.share};
  }
  recovery.set_score(std::max(0.0, recovery.score() + nats));
  recovery.set_scored_until_us(to_micros(fresh.to));
  recovery.set_sent(recovery.sent() + crossed.sent);
  recovery.set_lost(recovery.lost() + crossed.lost);
}

std::optional<std::string> ProbeLossDetector::recovered(const Evidence& evidence,
                                                        stored::Tracked& tracked) const {
  const api::Incident& incident = tracked.incident();
  const auto suspect = first_suspect(evidence.topology(), incident);
  if (!suspect) return "its suspect is no longer in the topology";
  score_recovery(evidence, *suspect, tracked);
  if (evidence.now() - from_timestamp(incident.last_seen_at()) < options_.quiet_for)
    return std::nullopt;
  if (tracked.recovery().score() < options_.recovery_nats) {
    if (incident.evidence().rbegin()->type() != "recovery") {
      api::Evidence& note = *tracked.mutable_incident()->add_evidence();
      note.set_type("recovery");
      note.set_text(
          "Too few probes have crossed it since to show that it is well. If it is out of "
          "service, the incident resolves once it carries traffic again.");
    }
    return std::nullopt;
  }
  const Tally since{tracked.recovery().sent(), tracked.recovery().lost()};
  return fmt::format(
      "{} crossed it since, and {} lost", count_of(since.whole_sent(), "probe"),
      since.whole_lost() == 0 ? "none was" : format_count(since.whole_lost()) + " were");
}

}  // namespace fabricscope::analyzer
