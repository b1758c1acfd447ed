#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "common/fabric/flow.h"

namespace fabricscope::bench {

// One leg's probes over a window, and the links that it may have crossed.
struct Observation {
  uint32_t sent = 0;
  uint32_t lost = 0;
  PathSet paths;
};

// Reads the evidence log into what 007 and Flock take as input. They get the benefit of the agents'
// care: each loss has its direction, and none counts unless the responder was listening.
class Observer {
 public:
  explicit Observer(const Topology& topology) : topology_(topology), routes_(topology) {}

  void read(const wire::Record& record);
  // Forgets all counts so far.
  void begin_window();
  std::vector<Observation> observations() const;

 private:
  struct Unanswered {
    Time sent_at;
    uint32_t target;
  };
  struct Counts {
    uint32_t delivered = 0;
    std::array<uint32_t, 2> lost{};
    std::map<uint32_t, Unanswered> unanswered;  // by sequence
    std::set<uint32_t> received;
  };
  struct Listening {
    Time from;
    Time to;
    uint32_t fingerprint = 0;
  };
  struct Plan {
    Time at;
    std::vector<uint64_t> flows;
  };

  void read_plan(Time at, const wire::PlanRecord& plan);
  void read_report(const wire::ReportRecord& record);
  std::array<uint32_t, 2> losses(const Flow& flow, const Counts& counts) const;

  const Topology& topology_;
  Routes routes_;
  std::unordered_map<uint64_t, Flow> flows_;
  std::unordered_map<uint64_t, Counts> counts_;
  std::map<std::string, std::map<uint64_t, Plan>> plans_;  // by agent and version
  std::unordered_map<PortId, Listening> listening_;
  bool counting_ = false;
};

}  // namespace fabricscope::bench
