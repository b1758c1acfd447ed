#pragma once

#include <vector>

#include "collector/planning/options.h"
#include "collector/planning/peer_chooser.h"

namespace fabricscope::collector {

// Chooses the routine flows of one traffic class. It cannot know a flow's path until the flow has
// been traced, so it proposes, keeps what helps, and proposes again for the links that are short.
class ClassPlanner {
 public:
  struct Goal {
    ClassIndex class_index = 0;
    uint32_t flows_per_nic = 0;
    uint32_t legs_per_link = 0;
  };

  ClassPlanner(const NicPool& pool, FlowTable& table, Random& random, Goal goal,
               const PlannerOptions& options);

  // Takes back the proposals whose traces did not help, newest first.
  void trim(Time now);
  // Proposes flows for the links that have too few legs, or a twin.
  void top_up(Time now);
  // Retires each NIC's oldest flows.
  void rotate(Time now);
  // Gives each NIC its number of flows to probe and, as far as possible, to answer.
  void fill(Time now);
  // A new NIC may open a way to links that were given up on.
  void forget_failures() { proposals_.assign(proposals_.size(), {}); }

 private:
  struct Proposals {
    uint32_t count = 0;
    Time next;
  };

  FlowTable::Count count(PortId nic) const { return table_.count(goal_.class_index, nic); }
  const LinkCover& cover() const { return table_.cover(goal_.class_index); }
  bool takes_part(PortId nic) const;
  std::vector<Planned*> routine(const std::vector<FlowTable::End>& ends) const;
  bool is_spare(Time now, const Planned& planned) const;
  std::vector<uint32_t> fewest_legs() const;
  bool may_help(PortId nic, PortId peer) const;
  void propose_across(Time now, LinkId link);
  void rebalance(Time now, PortId nic, PeerChooser& chooser);

  const NicPool& pool_;
  const Topology& topology_;
  FlowTable& table_;
  Random& random_;
  Goal goal_;
  PlannerOptions options_;
  std::vector<Proposals> proposals_;  // by link
  uint32_t next_link_ = 0;            // where topping up goes on
};

}  // namespace fabricscope::collector
