#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/planning/plan_writer.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace fabricscope::collector {

// The plans as published: one for each agent, under the topology's name for it. They are kept
// compressed, and only until their agents have them.
class PlanShelf {
 public:
  PlanShelf(const Planner& planner, const ProbeOptions& probes);

  // Writes the agent's plan under a new version, and returns the record of it. `complete` adds what
  // the planner does not know of.
  wire::PlanRecord publish(Time now, const std::string& agent, bool sprayed,
                           const std::function<void(wire::Plan&)>& complete);
  void remove(const std::string& agent) { plans_.erase(agent); }
  // The agent has this version. If that is its newest, only what its reports need is kept.
  void on_held(const std::string& agent, uint64_t version);
  // Later versions will be greater.
  void on_version(uint64_t version) { last_version_ = std::max(last_version_, version); }

  // 0 for an agent that has no plan.
  uint64_t version(const std::string& agent) const;
  bool can_give(const std::string& agent) const;
  // Requires that it can.
  std::string serialized(const std::string& agent) const;
  // Null if it cannot. Good until another plan is asked for.
  const wire::Plan* find(const std::string& agent) const;
  // The flow at `position` in the agent's current plan or the one before.
  std::optional<FlowId> probed(const std::string& agent, uint64_t version, uint32_t position) const;
  // As they do once more NICs share their switches.
  std::vector<DeviceId> hosts_tracing_too_fast() const;
  // Requires that no flow has changed since it was published.
  std::optional<wire::PlanRecord> record(const std::string& agent) const;

 private:
  struct Edition {
    uint64_t version = 0;
    std::vector<FlowId> probed;
  };
  struct Shelved {
    std::optional<DeviceId> host;
    Duration trace_interval{};
    Edition current;
    Edition earlier;  // an agent's last report on a plan comes after the next is published
    std::vector<char> packed;
    size_t size = 0;  // unpacked
  };

  void pack(Shelved& shelved);

  const Planner& planner_;
  PlanWriter writer_;
  std::map<std::string, Shelved> plans_;
  uint64_t last_version_ = 0;
  wire::Plan draft_;
  mutable wire::Plan opened_;
  std::shared_ptr<ZSTD_CCtx_s> packer_;
  std::shared_ptr<ZSTD_DCtx_s> unpacker_;
};

}  // namespace fabricscope::collector
