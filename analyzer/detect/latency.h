#pragma once

#include "analyzer/detect/suspects.h"
#include "analyzer/localize/component_set.h"

namespace fabricscope::analyzer {

struct LatencyOptions {
  LocalizerOptions priors;
  SuspectOptions suspects;
  // From a flow's first slow report to its latest. Three passing queues in a row are over sooner.
  Duration slow_for = 60s;
  // For this long after a job's transfers have become slow, a queue in its way is no passing one.
  Duration job_bears_out_for = 90s;
  // Of the flows across a slow component, and at least of all others, the share that are slow.
  double slow_if_crossing = 0.9;
  double least_slow_elsewhere = 1e-3;
  // In nats, plus the logarithm of the number of links.
  double margin = 10;
  Duration quiet_for = 60s;
  // A longer cable or a new route stays slower for good.
  Duration new_normal_after = 24h;
};

// latency: the flows across one component have had round trips well above their own baselines for
// a minute, and the others have not. One report is enough where they run between the hosts of a job
// whose transfers have just become slow. Hosts' delays are no part of a round trip, so NICs that
// have only user-space timestamps take no part.
class LatencyDetector : public Detector {
 public:
  explicit LatencyDetector(LatencyOptions options = {}) : options_(options) {}

  const char* name() const override { return "latency"; }
  bool accounts_for(Time /*since*/, const Symptom& symptom) const override {
    return symptom.kind == "latency";
  }
  void recall(const Evidence& evidence, const Memory& memory) override;
  std::vector<Finding> detect(const Evidence& evidence) override;
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  LatencyOptions options_;
  ComponentSet stormy_;
  std::set<std::string> open_;  // subjects
};

}  // namespace fabricscope::analyzer
