#include "analyzer/incidents/tracker.h"

#include <algorithm>

#include <spdlog/spdlog.h>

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
  return std::find_first_of(a.begin(), a.end(), b.begin(), b.end()) != a.end();
}

// How sure it is that the two are one fault; 0 when they are not.
int kinship(const stored::Tracked& tracked, const Finding& finding) {
  if (tracked.subjects(0) == finding.subjects[0]) return 3;
  if (intersect(tracked.subjects(), finding.subjects)) return 2;
  return intersect(tracked.subjects(), finding.covers) ||
                 intersect(tracked.covers(), finding.subjects)
             ? 1
             : 0;
}

void add_event(api::Incident& incident, Time now, const std::string& text) {
  // The opening stays; after it, the oldest make room.
  if (incident.timeline_size() == kMostEvents) incident.mutable_timeline()->DeleteSubrange(1, 1);
  api::Event& event = *incident.add_timeline();
  *event.mutable_at() = to_timestamp(now);
  event.set_text(text);
  spdlog::info("incident {}: {}", incident.id(), text);
}

// Made from the evidence alone, so that reading a log again gives the same ids.
std::string make_id(const stored::Tracked& tracked) {
  const uint64_t hash = stable_hash(
      fmt::format("{} {} {}", tracked.first_found_us(), tracked.detector(), tracked.subjects(0)));
  return fmt::format("inc-{:08x}", (hash ^ (hash >> 32)) & 0xffffffff);
}

void update(Time now, stored::Tracked& tracked, Finding finding) {
  const api::Incident before = tracked.incident();
  api::Incident& incident = *tracked.mutable_incident();
  incident = std::move(finding.description);
  incident.set_id(before.id());
  incident.set_state(before.state());
  *incident.mutable_timeline() = before.timeline();
  *incident.mutable_opened_at() = to_timestamp(finding.seen.from);
  *incident.mutable_last_seen_at() = to_timestamp(finding.seen.to);
  tracked.mutable_subjects()->Assign(finding.subjects.begin(), finding.subjects.end());
  tracked.mutable_covers()->Assign(finding.covers.begin(), finding.covers.end());
  tracked.set_last_found_us(to_micros(now));
  tracked.clear_recovery();

  if (is_open(tracked)) {
    // The window slides past the beginning of a long fault.
    *incident.mutable_opened_at() = before.opened_at();
    *incident.mutable_detected_at() = before.detected_at();
    if (incident.kind() != before.kind() ||
        incident.suspects(0).name() != before.suspects(0).name()) {
      add_event(incident, now, "Changed: " + incident.summary());
    }
  } else if (now - from_micros(tracked.first_found_us()) >= finding.confirm_for) {
    incident.set_id(make_id(tracked));
    incident.set_state("open");
    *incident.mutable_detected_at() = to_timestamp(now);
    add_event(incident, now, "Opened: " + incident.summary());
  }
}

// For each finding, the position in `tracked` of the fault that it continues, if any. The surest
// pairs are made first, and open incidents go before faults that are not yet confirmed.
std::vector<std::optional<size_t>> match(const std::vector<Finding>& findings,
                                         const std::vector<stored::Tracked>& tracked,
                                         const std::string& detector) {
  std::vector<std::tuple<bool, int, size_t, size_t>> pairs;
  for (size_t known = 0; known < tracked.size(); ++known) {
    if (tracked[known].detector() != detector) continue;
    for (size_t found = 0; found < findings.size(); ++found) {
      const int kin = kinship(tracked[known], findings[found]);
      if (kin > 0) pairs.emplace_back(!is_open(tracked[known]), -kin, known, found);
    }
  }
  std::sort(pairs.begin(), pairs.end());
  std::vector<std::optional<size_t>> matches(findings.size());
  std::vector<bool> taken(tracked.size());
  for (const auto& [unconfirmed, kin, known, found] : pairs) {
    if (taken[known] || matches[found]) continue;
    taken[known] = true;
    matches[found] = known;
  }
  return matches;
}

}  // namespace

IncidentTracker::IncidentTracker(std::vector<std::unique_ptr<Detector>> detectors,
                                 std::vector<stored::Tracked> tracked)
    : detectors_(std::move(detectors)), tracked_(std::move(tracked)) {}

void IncidentTracker::step(const Evidence& evidence) {
  for (const auto& detector : detectors_) follow(evidence, *detector);
  std::erase_if(tracked_, [&](const stored::Tracked& it) {
    return !is_open(it) && (it.incident().has_resolved_at() ||
                            evidence.now() - from_micros(it.last_found_us()) > kUnconfirmedGrace);
  });
}

void IncidentTracker::follow(const Evidence& evidence, Detector& detector) {
  const Time now = evidence.now();
  std::vector<Finding> findings = detector.detect(evidence);
  const auto matches = match(findings, tracked_, detector.name());
  for (size_t found = 0; found < findings.size(); ++found) {
    if (!matches[found]) {
      tracked_.emplace_back().set_detector(detector.name());
      tracked_.back().set_first_found_us(to_micros(now));
    }
    stored::Tracked& tracked = tracked_[matches[found].value_or(tracked_.size() - 1)];
    if (is_open(tracked)) detector.revise(tracked.incident(), findings[found]);
    update(now, tracked, std::move(findings[found]));
  }

  const auto is_current = [&](const stored::Tracked& it) {
    return it.last_found_us() == to_micros(now);
  };
  for (stored::Tracked& tracked : tracked_) {
    if (tracked.detector() != detector.name() || !is_open(tracked) || is_current(tracked)) continue;
    // Its losses may now be better explained as part of a device's.
    const auto whole =
        std::find_if(tracked_.begin(), tracked_.end(), [&](const stored::Tracked& it) {
          return is_open(it) && is_current(it) &&
                 std::count(it.covers().begin(), it.covers().end(), tracked.subjects(0)) > 0;
        });
    if (whole != tracked_.end()) {
      resolve(now, tracked, "it is part of " + whole->incident().id());
    } else if (const auto reason = detector.recovered(evidence, tracked)) {
      resolve(now, tracked, *reason);
    }
  }
}

void IncidentTracker::resolve(Time now, stored::Tracked& tracked, const std::string& reason) {
  api::Incident& incident = *tracked.mutable_incident();
  incident.set_state("resolved");
  *incident.mutable_resolved_at() = to_timestamp(now);
  add_event(incident, now, "Resolved: " + reason);
  resolved_.push_back(incident);
}

std::vector<api::Incident> IncidentTracker::open() const {
  std::vector<api::Incident> incidents;
  for (const stored::Tracked& tracked : tracked_) {
    if (is_open(tracked)) incidents.push_back(tracked.incident());
  }
  return incidents;
}

}  // namespace fabricscope::analyzer
