#include "analyzer/detect/detector.h"

#include <algorithm>
#include <cmath>

#include "analyzer/detect/agent_silent.h"
#include "analyzer/detect/probe_loss.h"

namespace fabricscope::analyzer {

std::vector<std::unique_ptr<Detector>> make_detectors() {
  std::vector<std::unique_ptr<Detector>> detectors;
  detectors.push_back(std::make_unique<ProbeLossDetector>());
  detectors.push_back(std::make_unique<AgentSilentDetector>());
  return detectors;
}

void Finding::add_suspect(const std::string& type, const std::string& name, double confidence) {
  // No model is the fabric itself, so none is ever certain.
  constexpr double kMostConfidence = 0.999;
  api::Suspect& suspect = *description.add_suspects();
  suspect.set_type(type);
  suspect.set_name(name);
  suspect.set_confidence(std::min(std::round(confidence * 1000) / 1000, kMostConfidence));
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
