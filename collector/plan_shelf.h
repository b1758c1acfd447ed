#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/planning/plan_writer.h"

namespace fabricscope::collector {

// The plans as published: one for each agent, under the topology's name for it.
class PlanShelf {
 public:
  PlanShelf(const Planner& planner, const ProbeOptions& probes)
      : planner_(planner), writer_(planner, probes) {}

  // Writes the agent's plan under a new version, and returns the record of it. `complete` adds what
  // the planner does not know of.
  wire::PlanRecord publish(Time now, const std::string& agent, bool sprayed,
                           const std::function<void(wire::Plan&)>& complete);
  void remove(const std::string& agent) { plans_.erase(agent); }
  // Later versions will be greater.
  void on_version(uint64_t version) { last_version_ = std::max(last_version_, version); }

  const wire::Plan* find(const std::string& agent) const;
  // The flow at `position` in the agent's current plan or the one before.
  std::optional<FlowId> probed(const std::string& agent, uint64_t version, uint32_t position) const;
  // As they do once more NICs share their switches.
  std::vector<DeviceId> hosts_tracing_too_fast() const;
  // Requires that no flow has changed since it was published.
  std::vector<wire::PlanRecord> records() const;

 private:
  struct Shelved {
    std::optional<DeviceId> host;
    wire::Plan plan;
    // An agent's last report on a plan comes after the next is published.
    uint64_t earlier_version = 0;
    std::vector<FlowId> earlier_flows;
  };

  const Planner& planner_;
  PlanWriter writer_;
  std::map<std::string, Shelved> plans_;
  uint64_t last_version_ = 0;
};

}  // namespace fabricscope::collector
