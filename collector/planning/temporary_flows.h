#pragma once

#include <deque>
#include <map>
#include <vector>

#include "collector/planning/flow_table.h"

namespace fabricscope::collector {

struct TemporaryFlowOptions {
  // With a quarter of them crossing, enough to show whether loss keeps to some flows.
  uint32_t proposals_per_link = 24;
  // Below this chance of crossing a link, its proposals would nearly all be wasted.
  double faintest_chance = 1.0 / 32;
  Duration widen_again_after = 20s;
  // Within that time. Each proposal changes the pace of every flow into its responder.
  size_t most_links_widened = 16;
  Duration keep_crossing_for = 3min;
  // Long enough for a flow that is being dropped to say so.
  Duration keep_missing_for = 5s;

  uint32_t mesh_flows_per_nic = 8;
  size_t most_meshes = 16;
  size_t most_mesh_flows = 8192;
  Duration longest_mesh = 10min;
};

// The flows that the analyzer asks for, on top of the routine ones and within the same budgets. One
// that loses probes becomes a routine flow when its time is up, since it is a witness.
class TemporaryFlows {
 public:
  // No NIC is given flows beyond `most_per_nic` to probe, or to answer.
  TemporaryFlows(const NicPool& pool, FlowTable& table, Random& random, uint32_t most_per_nic,
                 const PlannerOptions& planner, TemporaryFlowOptions options = {})
      : pool_(pool),
        table_(table),
        random_(random),
        most_per_nic_(most_per_nic),
        planner_(planner),
        options_(options) {}

  // Proposes flows that are likely to cross the link, unless it did so a moment ago.
  void widen(Time now, LinkId link);
  // Sees to it that there are flows among these NICs for this long.
  void mesh(Time now, std::vector<PortId> nics, Duration keep_for);
  // Retires what has missed its link or had its time.
  void review(Time now);

 private:
  struct Widening {
    LinkId link;
    Time since;
    std::vector<FlowId> flows;
    bool sifted = false;
  };
  struct Mesh {
    Time until;
    std::vector<FlowId> flows;
  };
  using Hosts = std::vector<std::vector<PortId>>;

  std::optional<FlowId> propose(Time now, PortId src, PortId dst);
  void sift(Time now, Widening& widening);
  void release(Time now, const std::vector<FlowId>& flows);
  void fill(Time now, const std::vector<PortId>& nics, Mesh& mesh, size_t room);
  std::optional<PortId> peer_among(const Hosts& hosts, size_t first, PortId src) const;

  const NicPool& pool_;
  FlowTable& table_;
  Random& random_;
  uint32_t most_per_nic_;
  PlannerOptions planner_;
  TemporaryFlowOptions options_;
  std::deque<Widening> widenings_;  // oldest first
  std::map<std::vector<PortId>, Mesh> meshes_;
};

}  // namespace fabricscope::collector
