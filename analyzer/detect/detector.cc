#include "analyzer/detect/detector.h"

#include <algorithm>
#include <cmath>

#include "analyzer/detect/agent_silent.h"
#include "analyzer/detect/congestion.h"
#include "analyzer/detect/corruption.h"
#include "analyzer/detect/degraded_port.h"
#include "analyzer/detect/hash_polarization.h"
#include "analyzer/detect/host_stall.h"
#include "analyzer/detect/job_hang.h"
#include "analyzer/detect/latency.h"
#include "analyzer/detect/link_state.h"
#include "analyzer/detect/loop_loss.h"
#include "analyzer/detect/miscabling.h"
#include "analyzer/detect/misconfiguration.h"
#include "analyzer/detect/odd_settings.h"
#include "analyzer/detect/pfc_storm.h"
#include "analyzer/detect/probe_loss.h"
#include "analyzer/detect/retransmits.h"
#include "analyzer/detect/routing_polarization.h"
#include "analyzer/detect/straggler.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {

std::vector<std::unique_ptr<Detector>> make_detectors(std::shared_ptr<LossSearch> loss_search,
                                                      std::shared_ptr<const JobFabric> job_fabric) {
  std::vector<std::unique_ptr<Detector>> detectors;
  detectors.push_back(std::make_unique<LinkStateDetector>());
  for (const auto scope : {MisconfigurationDetector::Scope::kAddressesAndRoutes,
                           MisconfigurationDetector::Scope::kMtu}) {
    detectors.push_back(std::make_unique<MisconfigurationDetector>(scope));
  }
  detectors.push_back(std::make_unique<OddSettingsDetector>());
  const auto pauses = std::make_shared<PauseWatch>();
  detectors.push_back(std::make_unique<PfcStormDetector>(pauses));
  detectors.push_back(std::make_unique<RoutingPolarizationDetector>());
  detectors.push_back(std::make_unique<ProbeLossDetector>(std::move(loss_search)));
  detectors.push_back(std::make_unique<CorruptionDetector>());
  detectors.push_back(std::make_unique<LoopLossDetector>());
  detectors.push_back(std::make_unique<DegradedPortDetector>());
  detectors.push_back(std::make_unique<CongestionDetector>(pauses));
  detectors.push_back(std::make_unique<RetransmitDetector>());
  detectors.push_back(std::make_unique<LatencyDetector>());
  detectors.push_back(std::make_unique<AgentSilentDetector>());
  detectors.push_back(std::make_unique<HostStallDetector>());
  detectors.push_back(std::make_unique<MiscablingDetector>());
  detectors.push_back(std::make_unique<HashPolarizationDetector>());
  detectors.push_back(std::make_unique<StragglerDetector>(job_fabric));
  detectors.push_back(std::make_unique<JobHangDetector>(std::move(job_fabric)));
  return detectors;
}

std::string incident_id(std::string_view facts) {
  const uint64_t hash = stable_hash(facts);
  return fmt::format("inc-{:08x}", (hash ^ (hash >> 32)) & 0xffffffff);
}

double stated_confidence(double confidence) {
  // No model is the fabric itself, so none is ever certain.
  constexpr double kMostConfidence = 0.999;
  return std::min(std::round(confidence * 1e4) / 1e4, kMostConfidence);
}

std::optional<Component> place_of(const Topology& topology, const api::Suspect& suspect) {
  const auto link =
      suspect.has_link() ? Component::find(topology, "link", suspect.link()) : std::nullopt;
  return link ? link : Component::find(topology, suspect.type(), suspect.name());
}

bool is_on_a_link(const api::Suspect& suspect) {
  return suspect.type() == "link" || suspect.has_link();
}

std::optional<Component> first_suspect(const Topology& topology, const api::Incident& incident) {
  return place_of(topology, incident.suspects(0));
}

bool has_evidence(const api::Incident& incident, std::string_view type) {
  return std::any_of(incident.evidence().begin(), incident.evidence().end(),
                     [&](const api::Evidence& it) { return it.type() == type; });
}

void remove_notes(api::Incident& incident, std::initializer_list<std::string_view> types) {
  auto& notes = *incident.mutable_evidence();
  const auto goes = [&](const api::Evidence& it) {
    return std::find(types.begin(), types.end(), it.type()) != types.end();
  };
  notes.erase(std::remove_if(notes.begin(), notes.end(), goes), notes.end());
}

void note_unproven_recovery(api::Incident& incident, const std::string& text) {
  remove_notes(incident, {"recovery"});
  api::Evidence& note = *incident.add_evidence();
  note.set_type("recovery");
  note.set_text(text);
}

std::string_view symptom_kind(const api::Incident& incident) {
  if (incident.kind() != "flow_collision") return incident.kind();
  return incident.has_added_latency_us() ? "latency" : "congestion";
}

bool gives_way(const stored::Tracked& open) {
  const api::Incident& incident = open.incident();
  return symptom_kind(incident) == "latency" || incident.kind() == "degraded_port" ||
         incident.base_severity() == "info" || open.detector() == RetransmitDetector::kName;
}

Symptom symptom_of(const api::Incident& incident) {
  return {symptom_kind(incident), from_timestamp(incident.opened_at())};
}

std::set<std::string> Memory::open_subjects(std::string_view detector) const {
  std::set<std::string> subjects;
  for (const stored::Tracked& it : tracked) {
    if (it.detector() == detector && it.incident().state() == "open")
      subjects.insert(it.subjects(0));
  }
  return subjects;
}

void Finding::describe(const char* kind, const char* severity, std::string summary,
                       std::string advice) {
  description.set_kind(kind);
  description.set_base_severity(severity);
  description.set_summary(std::move(summary));
  description.set_advice(std::move(advice));
}

void Finding::add_suspect(const Topology& topology, const Component& component, double confidence) {
  if (subjects.empty() && component.is_device()) covers = component.cables(topology);
  subjects.push_back(component.subject(topology));
  add_suspect(component.type(), component.name(topology), confidence);
}

void Finding::add_suspect(const std::string& type, const std::string& name, double confidence) {
  api::Suspect& suspect = *description.add_suspects();
  suspect.set_type(type);
  suspect.set_name(name);
  suspect.set_confidence(stated_confidence(confidence));
}

void Finding::add_evidence(const std::string& type, const std::string& text,
                           std::optional<Tally> tally) {
  api::Evidence& evidence = *description.add_evidence();
  evidence.set_type(type);
  evidence.set_text(text);
  if (!tally) return;
  evidence.set_sent(tally->whole_sent());
  evidence.set_lost(tally->whole_lost());
}

void Finding::add_gauge(const Topology& topology, PortId port, Metric::Id metric) {
  stored::Gauge& gauge = gauges.emplace_back();
  gauge.set_port(topology.port_name(port));
  gauge.set_metric(metric);
}

void Finding::rule_out(const std::string& type, const std::string& name,
                       const std::string& reason) {
  api::RuledOut& entry = *description.add_ruled_out();
  entry.set_type(type);
  entry.set_name(name);
  entry.set_reason(reason);
}

}  // namespace fabricscope::analyzer
