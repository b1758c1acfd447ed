#include "analyzer/catch_up/reconcile.h"

#include <set>

#include <spdlog/spdlog.h>

#include "analyzer/localize/component.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// Two accounts of one fault give times that differ by up to these.
constexpr Duration kSameFaultWithin = 30s;
constexpr Duration kSameOnsetWithin = 10s;

// Where and when an incident was.
struct Trace {
  Trace(const Topology& topology, const api::Incident& incident)
      : seen{from_timestamp(incident.opened_at()), from_timestamp(incident.last_seen_at())},
        is_stall(incident.kind() == "host_stall") {
    for (const auto* list : {&incident.suspects(), &incident.also_hit()}) {
      for (const api::Suspect& it : *list) {
        const auto component = Component::find(topology, it.type(), it.name());
        const std::string place = component ? component->subject(topology) : it.name();
        places.insert(place);
        if (!first.empty()) continue;
        first = place;
        if (component)
          std::ranges::copy(component->cables(topology), std::inserter(places, places.end()));
      }
    }
    if (incident.state() == "open") seen.to = std::max(seen.to, Time::max() - kSameFaultWithin);
  }

  bool is_of_the_fault_of(const Trace& other) const {
    return is_stall == other.is_stall && seen.from <= other.seen.to + kSameFaultWithin &&
           other.seen.from <= seen.to + kSameFaultWithin &&
           (places.contains(other.first) || other.places.contains(first));
  }

  Interval seen;
  bool is_stall;
  std::string first;
  std::set<std::string> places;
};

struct Known {
  Trace trace;
  stored::Tracked tracked;
  bool has_changed = false;
};

void add_late_event(api::Incident& incident, Time now, const std::string& text) {
  api::Event& event = *incident.add_timeline();
  *event.mutable_at() = to_timestamp(now);
  event.set_text(text);
  spdlog::info("incident {}: {}", incident.id(), text);
}

std::vector<Known> all_known(const Engine& live, std::span<const api::Incident> resolved) {
  std::vector<Known> known;
  const auto add = [&](stored::Tracked it) {
    if (!is_beyond_reports(it.incident()))
      known.push_back({Trace(live.evidence().topology(), it.incident()), std::move(it)});
  };
  for (const stored::Tracked& it : live.tracker().tracked()) {
    if (it.incident().state() == "open") add(it);
  }
  for (const api::Incident& it : resolved) {
    stored::Tracked tracked;
    *tracked.mutable_incident() = it;
    if (!it.has_part_of()) add(std::move(tracked));
  }
  return known;
}

}  // namespace

bool is_beyond_reports(const api::Incident& incident) {
  static const std::set<std::string> kinds = {"agent_silent",        "flow_collision", "job_hang",
                                              "hash_polarization",   "miscabling",     "straggler",
                                              "routing_polarization"};
  return kinds.contains(incident.kind());
}

std::vector<api::Incident> reconcile(Engine& live, std::span<const api::Incident> resolved,
                                     std::vector<stored::Tracked> found) {
  const Time now = live.evidence().now();
  std::vector<Known> known = all_known(live, resolved);
  std::vector<stored::Tracked> news;
  for (stored::Tracked& it : found) {
    api::Incident& incident = *it.mutable_incident();
    const Trace trace(live.evidence().topology(), incident);
    const auto same = std::ranges::find_if(
        known, [&](const Known& other) { return other.trace.is_of_the_fault_of(trace); });
    if (same == known.end()) {
      incident.set_in_hindsight(true);
      *incident.mutable_detected_at() = to_timestamp(now);
      add_late_event(incident, now,
                     "Found afterwards, in reports that came late: " + incident.summary());
      news.push_back(std::move(it));
    } else if (trace.seen.from < same->trace.seen.from - kSameOnsetWithin) {
      same->trace.seen.from = trace.seen.from;
      same->has_changed = true;
      api::Incident& earlier = *same->tracked.mutable_incident();
      *earlier.mutable_opened_at() = incident.opened_at();
      add_late_event(
          earlier, now,
          "Reports that came late show that it began at " + format_time(trace.seen.from));
    }
  }
  for (Known& it : known) {
    if (it.has_changed) news.push_back(std::move(it.tracked));
  }
  std::vector<api::Incident> to_store;
  for (stored::Tracked& it : news) {
    if (it.incident().state() == "open") {
      live.adopt(std::move(it));
    } else {
      to_store.push_back(it.incident());
    }
  }
  return to_store;
}

}  // namespace fabricscope::analyzer
