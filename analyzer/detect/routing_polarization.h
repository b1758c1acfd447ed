#pragma once

#include "analyzer/detect/detector.h"
#include "analyzer/job_paths/leaf_demand.h"

namespace fabricscope::analyzer {

struct RoutingPolarizationOptions {
  Duration look_every = 10s;
  // Longer than it takes for a new job's connections to be known, and its circuits to be set.
  Duration confirm_for = 60s;
  // Over both its links and an even spread. Demand is a guess, so a little is no finding.
  double least_overload = 1.2;
  // Where counters are read, links that carry less than this show that the jobs send too little.
  double least_counted_load = 0.5;
  Duration counted_over = 2min;
};

// routing_polarization: the optical circuits leave some leaves too few spines for what the running
// jobs send, whatever the hash. There is one incident for each pod, which takes in the queues on
// those links.
class RoutingPolarizationDetector : public Detector {
 public:
  explicit RoutingPolarizationDetector(RoutingPolarizationOptions options = {})
      : options_(options) {}

  const char* name() const override { return "routing_polarization"; }
  bool accounts_for(Time since, const Symptom& symptom) const override;
  std::vector<Finding> detect(const Evidence& evidence) override;
  bool continues(const Evidence& evidence, const stored::Tracked& open, const Finding& finding,
                 bool confirmed) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  void look(const Evidence& evidence, const circuits::Pods& pods);

  RoutingPolarizationOptions options_;
  uint64_t generation_ = 0;
  std::optional<circuits::Pods> pods_;
  RunningFlows flows_;
  int64_t looked_in_ = -1;  // the number of the period
  std::vector<Finding> findings_;
};

}  // namespace fabricscope::analyzer
