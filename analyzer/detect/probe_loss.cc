#include "analyzer/detect/probe_loss.h"

#include <algorithm>
#include <cmath>

#include "analyzer/detect/loss_breakdown.h"
#include "analyzer/detect/pfc_storm.h"
#include "analyzer/detect/refusing_nic.h"
#include "analyzer/probing/loss_limits.h"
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
// Of the switches.
constexpr double kWideStormShare = 0.8;

// Incidents state their times in whole seconds.
Time end_of(const api::Incident& incident) { return from_timestamp(incident.last_seen_at()) + 1s; }

template <class Names>
bool has(const Names& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool lists(const api::Incident& incident, const api::Suspect& suspect) {
  return std::any_of(incident.suspects().begin(), incident.suspects().end(),
                     [&](const api::Suspect& it) { return it.name() == suspect.name(); });
}

// No probe can separate a NIC from its cable.
bool is_certain(const api::Incident& incident) {
  return incident.suspects_size() == 1 ||
         (incident.suspects_size() == 2 && incident.suspects(1).type() == "nic");
}

// A faint fault is proven when its few losses happen to run high.
double least_likely_ratio(const api::Incident& incident) {
  double lost = 1;
  for (const api::Evidence& it : incident.evidence()) lost = std::max<double>(lost, it.lost());
  return incident.loss_ratio() / (1 + 3 / std::sqrt(lost));
}

void recall_companions(const Topology& topology, const stored::Tracked& tracked, Time until,
                       std::vector<KnownFault>& known) {
  for (const std::string& name : tracked.companions()) {
    if (const auto cable = Component::find(topology, "link", name))
      known.push_back({*cable, false, until});
  }
}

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

// Probes wait in a paused queue until they count as lost.
void ProbeLossDetector::recall_storms(const Evidence& evidence, const Memory& memory) {
  const Topology& topology = evidence.topology();
  size_t stormy = 0;
  for (const auto* list : {&memory.tracked, &memory.ended}) {
    for (const stored::Tracked& it : *list) {
      const Time until = is_past(evidence, it) ? from_micros(it.last_found_us()) : Time::max();
      for (const Component& place : places_in_storm(topology, it)) {
        known_.push_back({place, true, until});
        stormy += until == Time::max() ? 1 : 0;
      }
    }
  }
  // Next to no leg avoids it, and setting them all aside is most of a tick's work.
  in_a_wide_storm_ =
      stormy > 1 &&
      static_cast<double>(stormy) >
          kWideStormShare * static_cast<double>(topology.devices().size() - topology.host_count());
}

void ProbeLossDetector::recall(const Evidence& evidence, const Memory& memory) {
  known_.clear();
  onsets_.clear();
  for (const stored::Tracked& it : memory.tracked) {
    if (it.detector() == name())
      onsets_[it.subjects(0)] = from_timestamp(it.incident().opened_at());
  }
  recall_storms(evidence, memory);
  // All are reviewed together, so that those that have become one fault are seen to.
  const auto round_of = [&](Time time) { return time.time_since_epoch() / options_.review_every; };
  for (const auto* list : {&memory.tracked, &memory.ended}) {
    for (const stored::Tracked& it : *list) {
      if (it.detector() != name() || it.incident().id().empty()) continue;
      const Time found = from_micros(it.last_found_us());
      const bool past = list == &memory.ended || is_past(evidence, it);
      if (!past && round_of(found) != round_of(evidence.now())) continue;
      auto suspect = first_suspect(evidence.topology(), it.incident());
      if (!suspect) continue;
      if (!suspect->is_device()) suspect = Component::cable(LinkId{suspect->id});
      known_.push_back({*suspect, it.subjects_size() > 2,
                        past ? std::min(end_of(it.incident()), found) : Time::max()});
      if (past) recall_companions(evidence.topology(), it, found, known_);
    }
  }
}

Time ProbeLossDetector::onset_of(const Evidence& evidence, const LocatedFault& fault) const {
  const auto known = onsets_.find(fault.likeliest().subject(evidence.topology()));
  return known == onsets_.end() ? fault.seen.from : std::min(known->second, fault.seen.from);
}

void ProbeLossDetector::wait_for_counters(const Evidence& evidence,
                                          std::span<Finding> findings) const {
  if (!evidence.ports().has_pfc_counters()) return;
  std::map<std::string, Time> onsets = onsets_;
  for (const Finding& it : findings) onsets.emplace(it.subjects[0], it.seen.from);
  for (Finding& finding : findings) {
    const bool together = std::any_of(onsets.begin(), onsets.end(), [&](const auto& it) {
      return !has(finding.subjects, it.first) &&
             std::chrono::abs(it.second - finding.seen.from) <= options_.together_within;
    });
    if (together) finding.confirm_for = std::max(finding.confirm_for, options_.wait_for_counters);
  }
}

std::vector<Finding> ProbeLossDetector::detect(const Evidence& evidence) {
  std::vector<Finding> findings;
  faulty_ = {};
  for (const KnownFault& it : known_) {
    if (it.until == Time::max()) faulty_.add(it.component);
  }
  for (LocatedFault& fault :
       in_a_wide_storm_ ? std::vector<LocatedFault>() : search_->run(evidence, known_)) {
    weigh_by_counters(evidence, options_.cause, onset_of(evidence, fault), fault);
    faulty_.add(fault.likeliest());
    const LossBreakdown breakdown(evidence, fault);
    Finding& finding = findings.emplace_back(account_for(
        evidence.topology(), fault, breakdown.shape(), fault.counted.length(), options_.account));
    finding.seen = fault.seen;
    breakdown.add_evidence(finding);
    if (fault.behind_a_queue) {
      finding.add_evidence("queue",
                           "Round trips across it were raised while it lost probes, as they are "
                           "behind a full queue. Congestion is likelier than a bad cable.");
    }
    add_cause(evidence, fault, onset_of(evidence, fault), breakdown.shape(), options_.cause,
              finding);
  }
  wait_for_counters(evidence, findings);
  for (Finding& refusing :
       find_refusing_nics(evidence, search_->options().localizer, options_.account)) {
    findings.push_back(std::move(refusing));
  }
  return findings;
}

bool ProbeLossDetector::is_past(const Evidence& evidence, const stored::Tracked& open) const {
  return evidence.now() - from_micros(open.last_found_us()) >= options_.past_after;
}

// A suspect that the incident does not list has to earn its place as a new fault would.
bool ProbeLossDetector::continues(const Evidence& evidence, const stored::Tracked& open,
                                  const Finding& finding, bool confirmed) const {
  if (open.detector() != name() || has(open.subjects(), finding.subjects[0])) return true;
  return confirmed && (is_past(evidence, open) || has(finding.covers, open.subjects(0)) ||
                       has(open.covers(), finding.subjects[0]));
}

bool ProbeLossDetector::revise(const Evidence& evidence, const stored::Tracked& open,
                               Finding& finding) const {
  const api::Incident& incident = open.incident();
  if (open.detector() != name()) {
    const Time last_seen = from_timestamp(incident.last_seen_at());
    // Counters find the same faults, and keep those that are too faint for probes to follow.
    const bool by_counters =
        incident.kind() == "corruption" || symptom_kind(incident) == "congestion";
    return gives_way(open) ||
           finding.seen.to > last_seen + (by_counters ? -kHandOverAfter : kAfterAnOutage);
  }
  if (!other_direction_followed(evidence.topology(), incident, finding.description)) {
    // As the window slides past a fault that is over, what is left of it fits other suspects by
    // chance.
    if (!lists(incident, finding.description.suspects(0)) && !is_past(evidence, open) &&
        !has(finding.covers, open.subjects(0))) {
      return false;
    }
    if (!is_certain(incident) || finding.seen.to >= end_of(incident)) return true;
    // Nothing more has been lost, and the earlier account had more to go by.
    finding.description = incident;
    finding.subjects.assign(open.subjects().begin(), open.subjects().end());
    finding.covers.assign(open.covers().begin(), open.covers().end());
    finding.seen.to = from_timestamp(incident.last_seen_at());
    return true;
  }
  finding.description = incident;
  remove_notes(finding.description, {"direction", "recovery"});
  finding.add_evidence("direction",
                       "The other direction has since failed too, as it does when ARP or neighbour "
                       "discovery cannot cross the cable. The counts above are from before that.");
  return true;
}

// Wald's sequential test, floored at zero, over the probes that have not been scored yet.
void ProbeLossDetector::score_recovery(const Evidence& evidence, const Component& suspect,
                                       stored::Tracked& tracked) const {
  stored::Recovery& recovery = *tracked.mutable_recovery();
  const Interval fresh{
      std::max(end_of(tracked.incident()), from_micros(recovery.scored_until_us()) + 1us),
      evidence.now() - kSettledAfter};
  if (fresh.length() <= Duration()) return;
  const double ratio = std::min(least_likely_ratio(tracked.incident()), kHighestTestedRatio);
  double nats = 0;
  Tally crossed;
  for (const Crossing& it : suspect.crossings(evidence.legs())) {
    const Path& path = evidence.legs().path(it.leg);
    if (faulty_.greatest_share(evidence.routes(), path) > 0) continue;
    const Tally own = evidence.flows().tally(it.leg, fresh);
    nats += recovery_nats(own, search_->background() * path.length(), ratio * it.share);
    crossed += {own.sent * it.share, own.lost * it.share};
  }
  recovery.set_scored_until_us(to_micros(fresh.to));
  // A faint fault goes on losing probes, too seldom to be proven afresh.
  if (recovery.score() + nats < 0) {
    recovery.Clear();
    *tracked.mutable_incident()->mutable_last_seen_at() = to_timestamp(fresh.to);
    remove_notes(*tracked.mutable_incident(), {"recovery"});
    return;
  }
  recovery.set_score(recovery.score() + nats);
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
    note_unproven_recovery(
        *tracked.mutable_incident(),
        "Too few probes have crossed it since to show that it is well. If it is out of "
        "service, the incident resolves once it carries traffic again.");
    return std::nullopt;
  }
  const Tally since{tracked.recovery().sent(), tracked.recovery().lost()};
  return fmt::format(
      "{} crossed it since, and {} lost", count_of(since.whole_sent(), "probe"),
      since.whole_lost() == 0 ? "none was" : format_count(since.whole_lost()) + " were");
}

}  // namespace fabricscope::analyzer
