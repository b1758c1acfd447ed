#pragma once

#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

// agent_silent: the agent of a host in the topology has been heard before, and has not been heard
// for `kSilentAfter` of the time that a collector was listening. Its peers' probes tell a dead host
// from one that only cannot reach the collector. It resolves at the agent's second report.
class AgentSilentDetector : public Detector {
 public:
  const char* name() const override { return "agent_silent"; }
  Family family() const override { return Family::kAgent; }
  std::vector<Finding> detect(const Evidence& evidence) override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;
};

}  // namespace fabricscope::analyzer
