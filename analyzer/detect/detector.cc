#include "analyzer/detect/detector.h"

#include <algorithm>
#include <cmath>

#include "analyzer/detect/agent_silent.h"
#include "analyzer/detect/host_stall.h"
#include "analyzer/detect/latency.h"
#include "analyzer/detect/link_state.h"
#include "analyzer/detect/misconfiguration.h"
#include "analyzer/detect/probe_loss.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {

std::vector<std::unique_ptr<Detector>> make_detectors(std::shared_ptr<LossSearch> loss_search) {
  std::vector<std::unique_ptr<Detector>> detectors;
  detectors.push_back(std::make_unique<LinkStateDetector>());
  for (const auto scope : {MisconfigurationDetector::Scope::kAddressesAndRoutes,
                           MisconfigurationDetector::Scope::kMtu}) {
    detectors.push_back(std::make_unique<MisconfigurationDetector>(scope));
  }
  detectors.push_back(std::make_unique<ProbeLossDetector>(std::move(loss_search)));
  detectors.push_back(std::make_unique<LatencyDetector>());
  detectors.push_back(std::make_unique<AgentSilentDetector>());
  detectors.push_back(std::make_unique<HostStallDetector>());
  return detectors;
}

std::string incident_id(std::string_view facts) {
  const uint64_t hash = stable_hash(facts);
  return fmt::format("inc-{:08x}", (hash ^ (hash >> 32)) & 0xffffffff);
}

std::optional<Component> first_suspect(const Topology& topology, const api::Incident& incident) {
  return Component::find(topology, incident.suspects(0).type(), incident.suspects(0).name());
}

void Finding::describe(const char* kind, const char* severity, std::string summary,
                       std::string advice) {
  description.set_kind(kind);
  description.set_severity(severity);
  description.set_summary(std::move(summary));
  description.set_advice(std::move(advice));
}

void Finding::add_suspect(const Topology& topology, const Component& component, double confidence) {
  if (subjects.empty() && component.is_device()) covers = component.cables(topology);
  subjects.push_back(component.subject(topology));
  add_suspect(component.type(), component.name(topology), confidence);
}

void Finding::add_suspect(const std::string& type, const std::string& name, double confidence) {
  // No model is the fabric itself, so none is ever certain.
  constexpr double kMostConfidence = 0.999;
  api::Suspect& suspect = *description.add_suspects();
  suspect.set_type(type);
  suspect.set_name(name);
  suspect.set_confidence(std::min(std::round(confidence * 1e4) / 1e4, kMostConfidence));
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

void Finding::rule_out(const std::string& type, const std::string& name,
                       const std::string& reason) {
  api::RuledOut& entry = *description.add_ruled_out();
  entry.set_type(type);
  entry.set_name(name);
  entry.set_reason(reason);
}

}  // namespace fabricscope::analyzer
