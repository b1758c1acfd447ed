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

  // From a NIC, and again to it. Half its routine flows, which keep two thirds of their pace.
  uint32_t pins_per_nic = 8;
  size_t most_pins = 16384;
  Duration longest_pin = 10min;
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
  // Sees to it that there is a flow between these NICs for this long, with those of the ports that
  // they can send from.
  void pin(Time now, PortId src, PortId dst, PortPair ports, Duration keep_for);
  // Another program holds the flow's port in these directions, so its pin must do without.
  void on_ports_taken(const Flow& flow, std::array<bool, 2> taken);
  // Retires what has missed its link or had its time.
  void review(Time now);

  size_t pins() const { return pins_.size(); }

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
  struct Pin {
    Time until;
    FlowId flow{};
    PortPair ports{};  // those asked for, less any that turned out to be taken
  };
  using PinKey = std::tuple<PortId, PortId, PortPair>;
  using Hosts = std::vector<std::vector<PortId>>;

  bool has_room(PortId src, PortId dst) const;
  std::optional<FlowId> propose(Time now, PortId src, PortId dst);
  bool has_room_for_pin(PortId src, PortId dst) const;
  std::optional<FlowId> flow_for_pin(Time now, PortId src, PortId dst, PortPair ports);
  void expire_pins(Time now);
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
  std::map<PinKey, Pin> pins_;
  std::map<PortId, uint32_t> pins_from_;
  std::map<PortId, uint32_t> pins_to_;
};

}  // namespace fabricscope::collector
