#include "analyzer/metrics/incident_series.h"

#include "analyzer/detect/kinds.h"
#include "analyzer/metrics/gauges.h"

namespace fabricscope::analyzer {
namespace {

constexpr std::array kGravestFirst = {"page", "ticket", "info"};

void count_incidents(std::span<const api::Incident> open, Scrape& scrape) {
  std::map<std::string, double> kinds;
  std::map<std::string, double> severities;
  for (const char* kind : kIncidentKinds) kinds[kind] = 0;
  for (const char* severity : kGravestFirst) severities[severity] = 0;
  double silenced = 0;
  for (const api::Incident& it : open) {
    if (it.has_silenced_by()) {
      ++silenced;
    } else {
      ++kinds[it.kind()];
      ++severities[it.severity()];
    }
  }
  for (const auto& [kind, count] : kinds) {
    scrape.gauge("incidents_open", "Incidents that are open, and not silenced.", count,
                 {{"kind", kind}});
  }
  for (const auto& [severity, count] : severities) {
    scrape.gauge("incidents_by_severity", "Incidents that are open, and not silenced.", count,
                 {{"severity", severity}});
  }
  scrape.gauge("incidents_silenced", "Incidents that are open, and silenced.", silenced);
}

const char* handling_of(const api::Incident& incident) {
  if (incident.has_silenced_by()) return "silenced";
  return incident.has_acknowledged() ? "acknowledged" : "new";
}

}  // namespace

std::vector<const api::Incident*> gravest_incidents(std::span<const api::Incident> open,
                                                    size_t most) {
  std::vector<const api::Incident*> chosen;
  for (const char* severity : kGravestFirst) {
    for (const api::Incident& it : open) {
      if (chosen.size() < most && it.severity() == severity) chosen.push_back(&it);
    }
  }
  return chosen;
}

std::optional<Component> first_suspect_of(const Topology& topology, const api::Incident& incident) {
  if (incident.suspects().empty()) return std::nullopt;
  return Component::find(topology, incident.suspects(0).type(), incident.suspects(0).name());
}

void describe_incidents(const Topology& topology, std::span<const api::Incident> open, size_t most,
                        Scrape& scrape) {
  count_incidents(open, scrape);
  const std::vector<const api::Incident*> listed = gravest_incidents(open, most);
  scrape.gauge("incidents_unlisted", "Open incidents that are too many to have their own series.",
               static_cast<double>(open.size() - listed.size()));
  for (const api::Incident* it : listed) {
    const Scrape::Labels id{{"incident", it->id()}};
    Scrape::Labels labels = id;
    labels.add("kind", it->kind()).add("severity", it->severity());
    labels.add("handling", handling_of(*it));
    if (!it->suspects().empty()) {
      labels.add("suspect", it->suspects(0).name());
      scrape.gauge("incident_confidence_ratio", "The confidence in an incident's first suspect.",
                   it->suspects(0).confidence(), id);
    }
    if (const auto suspect = first_suspect_of(topology, *it)) add_place(topology, *suspect, labels);
    scrape.gauge("incident_info", "Always 1; the labels describe an open incident.", 1, labels);
    scrape.gauge("incident_opened_timestamp_seconds", "When an incident's fault began.",
                 static_cast<double>(it->opened_at().seconds()), id);
  }
}

}  // namespace fabricscope::analyzer
