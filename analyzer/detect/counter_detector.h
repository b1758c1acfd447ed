#pragma once

#include <set>

#include "analyzer/counters/link_counters.h"
#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

std::vector<PortId> gauged_ports(const Topology& topology, const stored::Tracked& tracked);

// What the detectors that go by counters have in common: when they give way to probes, and that a
// counter which is no longer read proves no recovery.
class CounterDetector : public Detector {
 public:
  void recall(const Evidence& evidence, const Memory& memory) override;
  std::vector<Finding> detect(const Evidence& evidence) final;
  // Another detector's incident is taken over only once that one has lost sight of it.
  bool revise(const Evidence& evidence, const stored::Tracked& open,
              Finding& finding) const override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const final;

 protected:
  // It looks once in `every`, and needs counters that have been calm for `quiet_for`.
  CounterDetector(Duration every, Duration quiet_for) : every_(every), quiet_for_(quiet_for) {}

  bool has_incident_on(const std::string& subject) const { return open_.contains(subject); }

  virtual std::vector<Finding> find(const Evidence& evidence) = 0;
  // Called for an incident that has not been found for long enough, though its counters are read.
  virtual std::optional<std::string> why_over(const Evidence& evidence, const Component& suspect,
                                              const stored::Tracked& tracked) const = 0;
  // For one that has turned out to be a symptom of another.
  virtual std::optional<std::string> part_of(const stored::Tracked& /*tracked*/) const {
    return std::nullopt;
  }

 private:
  bool is_due(Time now) const { return now.time_since_epoch() % every_ < 1s; }

  Duration every_;
  Duration quiet_for_;
  std::set<std::string> open_;   // the subjects of its incidents
  std::set<std::string> found_;  // the subjects of the last look
};

}  // namespace fabricscope::analyzer
