#include "analyzer/incidents/tracker.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include <spdlog/spdlog.h>

#include "analyzer/detect/loop_loss.h"
#include "analyzer/incidents/companions.h"
#include "analyzer/incidents/forms.h"
#include "analyzer/incidents/places.h"
#include "analyzer/incidents/reconfiguration.h"
#include "analyzer/incidents/renaming.h"
#include "analyzer/incidents/stand_ins.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// A finding on the edge of significance may drop out for a tick or two without starting over.
constexpr Duration kUnconfirmedGrace = 3s;
constexpr int kMostEvents = 50;

bool is_open(const stored::Tracked& tracked) { return tracked.incident().state() == "open"; }

template <class A, class B>
bool intersect(const A& a, const B& b) {
  const std::set<std::string_view> names(b.begin(), b.end());
  return std::any_of(a.begin(), a.end(), [&](const std::string& it) { return names.contains(it); });
}

// How sure it is that the two are one fault; 0 when they are not. Between detectors, it takes more
// than being on each other's lists of suspects.
int kinship(const stored::Tracked& tracked, const Finding& finding, bool same_detector) {
  if (tracked.subjects(0) == finding.subjects[0]) return 3;
  if (!same_detector) {
    return std::count(finding.covers.begin(), finding.covers.end(), tracked.subjects(0)) > 0 ? 1
                                                                                             : 0;
  }
  if (intersect(tracked.subjects(), finding.subjects)) return 2;
  return intersect(tracked.subjects(), finding.covers) ||
                 intersect(tracked.covers(), finding.subjects)
             ? 1
             : 0;
}

bool has_stand_ins(const Topology& topology) {
  return std::any_of(topology.devices().begin(), topology.devices().end(),
                     [](const Device& it) { return it.is_stand_in(); });
}

}  // namespace

void IncidentTracker::add_event(api::Incident& incident, Time now, const std::string& text) const {
  // The opening stays; after it, the oldest make room.
  if (incident.timeline_size() == kMostEvents) incident.mutable_timeline()->DeleteSubrange(1, 1);
  api::Event& event = *incident.add_timeline();
  *event.mutable_at() = to_timestamp(now);
  event.set_text(text);
  if (is_logging_) spdlog::info("incident {}: {}", incident.id(), text);
}

void IncidentTracker::update(const Evidence& evidence, stored::Tracked& tracked,
                             Finding finding) const {
  const Time now = evidence.now();
  const api::Incident before = tracked.incident();
  api::Incident& incident = *tracked.mutable_incident();
  incident = std::move(finding.description);
  add_places(evidence.topology(), incident);
  incident.set_topology(topology_version_text(evidence.topology_version()));
  incident.set_id(before.id());
  incident.set_state(before.state());
  incident.set_in_hindsight(before.in_hindsight());
  *incident.mutable_timeline() = before.timeline();
  // A link that routing now goes round is judged afresh.
  if (incident.kind() != "link_down" || before.kind() == "link_down") {
    incident.set_severity(before.severity());
    *incident.mutable_impact() = before.impact();
  }
  if (incident.affected_jobs().empty()) *incident.mutable_affected_jobs() = before.affected_jobs();
  *incident.mutable_opened_at() = to_timestamp(finding.seen.from);
  *incident.mutable_last_seen_at() = to_timestamp(finding.seen.to);
  tracked.mutable_subjects()->Assign(finding.subjects.begin(), finding.subjects.end());
  tracked.mutable_covers()->Assign(finding.covers.begin(), finding.covers.end());
  tracked.set_last_found_us(to_micros(now));
  tracked.clear_recovery();
  tracked.set_latency_level_us(finding.latency_level_us);
  for (const auto& [port, best] : finding.bests) (*tracked.mutable_bests())[port] = best;
  tracked.mutable_gauges()->Assign(finding.gauges.begin(), finding.gauges.end());
  for (const auto& [transfer, seconds] : finding.usual_transfers_s)
    (*tracked.mutable_usual_transfers_s())[transfer] = seconds;
  describe_companions(tracked);

  if (is_open(tracked)) {
    keep_earlier_forms(before, now, incident);
    // The window slides past the beginning of a long fault.
    *incident.mutable_opened_at() = before.opened_at();
    *incident.mutable_detected_at() = before.detected_at();
    if (incident.kind() != before.kind() ||
        (finding.summary_is_steady && incident.summary() != before.summary()) ||
        incident.suspects(0).name() != before.suspects(0).name()) {
      add_event(incident, now, "Changed: " + incident.summary());
    }
  } else if (now - from_micros(tracked.first_found_us()) >= finding.confirm_for) {
    incident.set_id(incident_id(fmt::format("{} {} {}", tracked.first_found_us(),
                                            tracked.detector(), tracked.subjects(0))));
    incident.set_state("open");
    *incident.mutable_detected_at() = to_timestamp(now);
    add_event(incident, now, "Opened: " + incident.summary());
  }
}

void IncidentTracker::carry_over(const Evidence& evidence, stored::Tracked& tracked) const {
  follow_cable_names(evidence.topology(), tracked);
  const Topology* earlier = evidence.earlier_topology();
  if (earlier == nullptr) return;
  tracked.set_evidence_since_us(to_micros(evidence.now()));
  api::Incident& incident = *tracked.mutable_incident();
  const std::string was = incident.suspects(0).name();
  follow_renames(*earlier, evidence.topology(), tracked);
  if (incident.suspects(0).name() == was) return;
  add_places(evidence.topology(), incident);
  incident.set_topology(topology_version_text(evidence.topology_version()));
  if (is_open(tracked)) {
    add_event(incident, evidence.now(),
              fmt::format("Renamed: {} is now {}", was, incident.suspects(0).name()));
  }
}

struct IncidentTracker::Found {
  const Detector* detector;
  Finding finding;
};

IncidentTracker::IncidentTracker(std::vector<std::unique_ptr<Detector>> detectors, Memory memory)
    : detectors_(std::move(detectors)), memory_(std::move(memory)) {}

void IncidentTracker::step(const Evidence& evidence) {
  if (std::exchange(generation_, evidence.generation()) != evidence.generation()) {
    for (stored::Tracked& it : memory_.tracked) carry_over(evidence, it);
    has_stand_ins_ = has_stand_ins(evidence.topology());
  }
  follow(evidence, gather(evidence));
  look_for_recoveries(evidence);
  std::erase_if(memory_.tracked, [&](const stored::Tracked& it) {
    return !is_open(it) && (it.incident().has_resolved_at() ||
                            evidence.now() - from_micros(it.last_found_us()) > kUnconfirmedGrace);
  });
  std::erase_if(memory_.ended, [&](const stored::Tracked& it) {
    return from_timestamp(it.incident().last_seen_at()) < evidence.window().from;
  });
}

void IncidentTracker::adopt(stored::Tracked open) {
  const auto known = std::ranges::find(memory_.tracked, open.incident().id(),
                                       [](const auto& it) { return it.incident().id(); });
  (known == memory_.tracked.end() ? memory_.tracked.emplace_back() : *known) = std::move(open);
}

const Detector* IncidentTracker::detector_of(const stored::Tracked& tracked) const {
  for (const auto& detector : detectors_) {
    if (tracked.detector() == detector->name()) return detector.get();
  }
  return nullptr;
}

// Of the findings of one family on one subject, the first stands. So does one that covers the
// subject and accounts for what was found there.
std::vector<IncidentTracker::Found> IncidentTracker::gather(const Evidence& evidence) {
  using Place = std::pair<Detector::Family, std::string>;
  std::vector<Found> findings;
  std::set<Place> claimed;
  std::map<Place, size_t> covered;
  for (const auto& detector : detectors_) {
    detector->recall(evidence, memory_);
    std::vector<Finding> detected = detector->detect(evidence);
    if (has_stand_ins_) join_at_groups(evidence.topology(), detected);
    for (Finding& finding : detected) {
      if (is_settled_by_loops(evidence, finding)) continue;
      const Place place(detector->family(), finding.subjects[0]);
      if (const auto by = covered.find(place); by != covered.end()) {
        const Found& whole = findings[by->second];
        if (whole.detector->accounts_for(whole.finding.seen.from,
                                         {finding.description.kind(), finding.seen.from}))
          continue;
      }
      if (!claimed.insert(place).second) continue;
      for (const std::string& it : finding.covers)
        covered.try_emplace({detector->family(), it}, findings.size());
      if (has_stand_ins_) retell_for_stand_ins(evidence.topology(), finding);
      allow_for_reconfiguration(evidence.topology(), finding);
      note_address_names(evidence.topology(), finding);
      findings.push_back({detector.get(), std::move(finding)});
    }
  }
  return findings;
}

// Those of the `related` faults that the finding may continue, each with their kinship.
std::map<size_t, int> IncidentTracker::kin_of(const Evidence& evidence, const Found& found,
                                              const std::set<size_t>& related) const {
  std::map<size_t, int> kin;
  Duration lasted{};
  for (const size_t known : related) {
    const stored::Tracked& tracked = memory_.tracked[known];
    const Detector* owner = detector_of(tracked);
    if (owner == nullptr || owner->family() != found.detector->family()) continue;
    const bool is_settled =
        found.detector->is_exact() && is_loss_of_unsure_place(tracked.incident());
    const int degree = kinship(tracked, found.finding,
                               owner == found.detector || owner->only_narrows() || is_settled);
    if (degree == 0) continue;
    kin[known] = degree;
    if (!is_open(tracked) && degree > 1)
      lasted = std::max(lasted, evidence.now() - from_micros(tracked.first_found_us()));
  }
  std::erase_if(kin, [&](const auto& it) {
    const stored::Tracked& tracked = memory_.tracked[it.first];
    return is_open(tracked) && !found.detector->continues(evidence, tracked, found.finding,
                                                          lasted >= found.finding.confirm_for);
  });
  return kin;
}

// For each finding, the position in `memory_.tracked` of the fault that it continues, if any. The
// surest pairs are made first, and open incidents go before faults that are not yet confirmed.
std::vector<std::optional<size_t>> IncidentTracker::match(
    const Evidence& evidence, const std::vector<Found>& findings) const {
  std::unordered_multimap<std::string_view, size_t> by_name;
  for (size_t known = 0; known < memory_.tracked.size(); ++known) {
    for (const std::string& it : memory_.tracked[known].subjects()) by_name.emplace(it, known);
    for (const std::string& it : memory_.tracked[known].covers()) by_name.emplace(it, known);
  }
  std::vector<std::tuple<bool, int, size_t, size_t>> pairs;
  for (size_t found = 0; found < findings.size(); ++found) {
    const Finding& finding = findings[found].finding;
    std::set<size_t> related;
    for (const auto* names : {&finding.subjects, &finding.covers}) {
      for (const std::string& name : *names) {
        for (auto [it, end] = by_name.equal_range(name); it != end; ++it)
          related.insert(it->second);
      }
    }
    for (const auto& [known, kin] : kin_of(evidence, findings[found], related)) {
      pairs.emplace_back(!is_open(memory_.tracked[known]), -kin, known, found);
    }
  }
  std::sort(pairs.begin(), pairs.end());
  std::vector<std::optional<size_t>> matches(findings.size());
  std::vector<bool> taken(memory_.tracked.size());
  for (const auto& [unconfirmed, kin, known, found] : pairs) {
    if (taken[known] || matches[found]) continue;
    taken[known] = true;
    matches[found] = known;
  }
  return matches;
}

// A fault that is neither open nor found just now may come to nothing, and takes no companions.
bool IncidentTracker::join_another(const Evidence& evidence, Found& found) {
  if (evidence.ports().known().empty()) return false;
  for (stored::Tracked& it : memory_.tracked) {
    if (!is_open(it) && it.last_found_us() != to_micros(evidence.now())) continue;
    const Joined joined = join_by_transceiver(evidence, found.finding, it);
    if (joined == Joined::kAsLeader) {
      it.set_detector(found.detector->name());
      update(evidence, it, std::move(found.finding));
    }
    if (joined != Joined::kNot) return true;
  }
  return false;
}

void IncidentTracker::follow(const Evidence& evidence, std::vector<Found> findings) {
  const auto matches = match(evidence, findings);
  for (size_t found = 0; found < findings.size(); ++found) {
    auto& [detector, finding] = findings[found];
    const stored::Tracked* known = matches[found] ? &memory_.tracked[*matches[found]] : nullptr;
    // A companion may have taken its place since the match was made.
    const bool has_incident = known != nullptr && is_open(*known) &&
                              std::count(known->companions().begin(), known->companions().end(),
                                         finding.subjects[0]) == 0;
    if (!has_incident && join_another(evidence, findings[found])) continue;
    if (!matches[found])
      memory_.tracked.emplace_back().set_first_found_us(to_micros(evidence.now()));
    stored::Tracked& tracked = memory_.tracked[matches[found].value_or(memory_.tracked.size() - 1)];
    if (is_open(tracked) && !detector->revise(evidence, tracked, finding)) continue;
    if (!collisions_.explain(evidence, is_open(tracked) ? &tracked.incident() : nullptr, finding))
      continue;
    tracked.set_detector(detector->name());
    update(evidence, tracked, std::move(finding));
  }
}

void IncidentTracker::look_for_recoveries(const Evidence& evidence) {
  const Time now = evidence.now();
  const auto is_current = [&](const stored::Tracked& it) {
    return it.last_found_us() == to_micros(now);
  };
  for (stored::Tracked& tracked : memory_.tracked) {
    const Detector* detector = detector_of(tracked);
    if (detector == nullptr || !is_open(tracked) || is_current(tracked)) continue;
    // It may now be better explained as part of a device's fault.
    const auto whole = std::find_if(
        memory_.tracked.begin(), memory_.tracked.end(), [&](const stored::Tracked& it) {
          return is_current(it) && is_open(it) && detector_of(it)->family() == detector->family() &&
                 detector_of(it)->accounts_for(symptom_of(it.incident()).since,
                                               symptom_of(tracked.incident())) &&
                 std::count(it.covers().begin(), it.covers().end(), tracked.subjects(0)) > 0;
        });
    if (whole != memory_.tracked.end()) {
      resolve(now, tracked, std::string(kPartOf) + whole->incident().id());
    } else if (const auto reason = detector->recovered(evidence, tracked)) {
      resolve(now, tracked, *reason);
    }
  }
}

void IncidentTracker::resolve(Time now, stored::Tracked& tracked, const std::string& reason) {
  api::Incident& incident = *tracked.mutable_incident();
  incident.set_state("resolved");
  *incident.mutable_resolved_at() = to_timestamp(now);
  if (reason.starts_with(kPartOf)) incident.set_part_of(reason.substr(kPartOf.size()));
  add_event(incident, now, "Resolved: " + reason);
  resolved_.push_back(incident);
  memory_.ended.push_back(tracked);
}

std::vector<api::Incident> IncidentTracker::open() const {
  std::vector<api::Incident> incidents;
  for (const stored::Tracked& tracked : memory_.tracked) {
    if (is_open(tracked)) incidents.push_back(tracked.incident());
  }
  return incidents;
}

}  // namespace fabricscope::analyzer
