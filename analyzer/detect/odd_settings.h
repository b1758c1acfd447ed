#pragma once

#include "analyzer/detect/detector.h"

namespace fabricscope::analyzer {

struct OddSettingsOptions {
  // Agents start one after another, and a host that is starting sets PFC late.
  Duration settle_for = 60s;
  // A setting is odd when at least this share of the NIC's peers, and three, agree on another.
  double least_agreement = 0.7;
  // More hosts than this that differ in one setting are a roll-out, or another kind of host, and
  // no more incidents open.
  size_t most_hosts = 8;
};

// misconfiguration: a host whose PFC priorities, traffic class or firmware differ from its peers'.
// A NIC's peers are those of its name on other hosts, and for firmware those of its model.
class OddSettingsDetector : public Detector {
 public:
  explicit OddSettingsDetector(OddSettingsOptions options = {}) : options_(options) {}

  const char* name() const override { return "odd_settings"; }
  Family family() const override { return Family::kSettings; }
  void recall(const Evidence& evidence, const Memory& memory) override;
  std::vector<Finding> detect(const Evidence& evidence) override;
  std::optional<std::string> recovered(const Evidence& evidence,
                                       stored::Tracked& tracked) const override;

 private:
  OddSettingsOptions options_;
  std::set<std::string> open_;  // the hosts that have an incident
  // Settings seldom change, so the findings are kept with the changes that they are up to date
  // with.
  std::vector<Finding> findings_;
  std::tuple<uint64_t, uint64_t, uint64_t> changes_;
};

}  // namespace fabricscope::analyzer
