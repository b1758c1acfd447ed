#pragma once

#include <map>
#include <set>
#include <vector>

#include "collector/planning/nic_pool.h"
#include "collector/planning/options.h"
#include "common/fabric/link_cover.h"

namespace fabricscope::collector {

// Chooses the flows. It cannot know a flow's path until the flow has been traced, so it proposes,
// keeps what helps, and proposes again for the links that are still short.
class Planner {
 public:
  struct Planned {
    Flow flow;
    Time added_at;
    Time lossy_at;
    Time bursted_at;
    std::array<uint32_t, 2> trace_serials{};  // by direction
  };

  Planner(const Topology& topology, const Routes& routes, uint32_t flows_per_nic, uint64_t seed,
          PlannerOptions options = {});

  // Flows that these NICs cannot carry are dropped.
  void set_nics(ActiveNics nics);
  // Brings the flows nearer to what is wanted.
  void replan(Time now);
  // Whether the flows or the NICs have changed since the last call.
  bool take_change() { return std::exchange(changed_, false); }

  void adopt(Time now, Flow flow);
  void retire(FlowId id);
  void set_path(const wire::PathRecord& path);
  void on_loss(Time now, FlowId id);
  void on_burst(Time now, FlowId id) { flows_.at(id).bursted_at = now; }
  void ask_for_trace(FlowId id, Direction direction);
  void retire_flows_of(DeviceId host);

  // `visit(flow, direction)` may change paths and ask for traces, but not add or retire flows.
  template <class Visit>
  void each_traced_leg(Visit visit) const {
    for (const auto& [id, planned] : flows_) {
      for (const Direction direction : kDirections) {
        if (planned.flow.leg(direction).traced_at) visit(planned.flow, direction);
      }
    }
  }

  const Flow* find(FlowId id) const;
  const std::map<FlowId, Planned>& flows() const { return flows_; }
  const std::set<FlowId>& flows_from(PortId nic) const { return loads_[index(nic)].probed; }
  const std::set<FlowId>& flows_to(PortId nic) const { return loads_[index(nic)].answered; }
  const NicPool& pool() const { return pool_; }
  const Routes& routes() const { return routes_; }

 private:
  struct Load {
    std::set<FlowId> probed;
    std::set<FlowId> answered;
  };
  struct Proposals {
    uint32_t count = 0;
    Time next;
  };

  void trim(Time now);
  void rotate(Time now);
  void rebalance(Time now);
  void fill(Time now);
  void top_up(Time now);

  std::optional<PortId> choose_peer(PortId src);
  void propose(Time now, PortId src, PortId dst);
  bool is_settled(Time now, const Planned& planned) const;
  bool is_spare(Time now, const Planned& planned) const;
  bool traces_are_in(Time now) const;

  const Topology& topology_;
  const Routes& routes_;
  uint32_t flows_per_nic_;
  PlannerOptions options_;
  Random random_;
  NicPool pool_;
  LinkCover cover_;
  std::map<FlowId, Planned> flows_;   // oldest first, since ids grow
  std::vector<Load> loads_;           // by port
  std::vector<Proposals> proposals_;  // by link
  uint64_t last_id_ = 0;
  std::optional<Time> rotated_at_;
  bool changed_ = false;
};

}  // namespace fabricscope::collector
