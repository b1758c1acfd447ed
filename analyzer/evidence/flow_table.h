#pragma once

#include <array>
#include <map>

#include <boost/unordered/unordered_flat_map.hpp>

#include "analyzer/evidence/flow_losses.h"
#include "analyzer/evidence/host_probes.h"
#include "analyzer/evidence/leg_table.h"

namespace fabricscope::analyzer {

constexpr LegId leg_of(FlowSlot slot, Direction direction) {
  return LegId{static_cast<uint32_t>(2 * index(slot) + index(direction))};
}
constexpr FlowSlot slot_of(LegId leg) { return FlowSlot{static_cast<uint32_t>(index(leg) / 2)}; }
constexpr Direction leg_direction(LegId leg) {
  return index(leg) % 2 == 0 ? Direction::kForward : Direction::kReverse;
}

struct ProbedFlow {
  struct Leg {
    Time traced_at;  // zero if never
    // After a real change there is no telling which path the earlier probes took.
    Time path_since;
    uint16_t source_port = 0;
    bool unpinned = false;      // it is not using that port, so no trace applies
    bool contradicted = false;  // its trace fits no path of the topology
  };

  FlowId id{};
  std::array<PortId, 2> senders{};  // by direction
  std::array<Leg, 2> legs;
  Time retired_at;                       // zero while it is in its agent's plan
  std::optional<uint8_t> traffic_class;  // in place of the probing NIC's own

  PortId src() const { return senders[0]; }
  PortId dst() const { return senders[1]; }
  bool retired() const { return retired_at != Time(); }
};

// A probe that has just been found lost on a leg.
struct FreshLoss {
  LegId leg;
  Time sent_at;
};

// Every flow that has recently been probed, with its paths and what became of its probes.
class FlowTable {
 public:
  // Over all flows.
  struct Totals {
    double delivered = 0;
    double crossings = 0;  // delivered probes and their answers, times their links
    double burst_probes = 0;
    double excused = 0;
    double flow_seconds = 0;

    double mean_links() const { return delivered > 0 ? crossings / delivered / 2 : 1; }
  };

  explicit FlowTable(const Routes& routes);

  void add_plan(Time at, DeviceId device, const wire::PlanRecord& record);
  // Returns false, having taken nothing, for a report that does not fit a plan of its host.
  bool add_report(DeviceId device, const wire::Report& report, Interval period);
  // Returns the leg, if there is one, and puts its former path in `before`.
  std::optional<LegId> set_path(Time at, const wire::PathRecord& record, Path& before);
  // These only warm the cache, for a path and for a report that are about to be taken.
  void prefetch_for(const wire::PathRecord& record) const;
  void prefetch_for(DeviceId host) const;
  // The same for the tallies of these legs.
  void prefetch_tallies(std::span<const Crossing> legs, Interval interval) const;
  // `listening(nic)` gives the spells that a NIC vouches for.
  template <class Spells>
  void judge_unanswered(Spells listening) {
    for (auto next = unanswered_.begin(); next != unanswered_.end();) {
      const auto here = next++;
      if (!judge(here->first, here->second, listening(here->second.responder)))
        unanswered_.erase(here);
    }
  }
  // Plans outlive `horizon` while no collector has been `listening_since` then to replace them.
  void forget_before(Time horizon, Time listening_since);
  std::vector<FreshLoss> take_fresh_losses() { return std::exchange(fresh_, {}); }

  const LegTable& legs() const { return legs_; }
  std::optional<FlowSlot> find(FlowId id) const {
    const auto found = slots_.find(id);
    return found == slots_.end() ? std::nullopt : std::optional(found->second);
  }
  const ProbedFlow& flow(FlowSlot slot) const { return flows_[index(slot)]; }
  const ProbedFlow& flow(LegId leg) const { return flow(slot_of(leg)); }
  const ProbedFlow::Leg& state(LegId leg) const { return flow(leg).legs[index(leg) % 2]; }
  PortId sender(LegId leg) const { return flow(leg).senders[index(leg) % 2]; }
  PortId receiver(LegId leg) const { return flow(leg).senders[1 - index(leg) % 2]; }
  const std::vector<uint32_t>& sizes(FlowSlot slot) const;
  // Null for a flow that is not in its host's newest plan.
  const HostProbes::Current* current(FlowSlot slot) const;
  const HostProbes& probes_of(DeviceId host) const { return hosts_[index(host)]; }
  // The longest that any of the host's flows has been slow.
  Duration longest_slow(DeviceId host) const { return longest_slow_[index(host)]; }
  // `visit(slot, current)` for each flow of the host's newest plan.
  template <class Visit>
  void each_flow_of(DeviceId host, Visit visit) const {
    const HostProbes& probes = probes_of(host);
    for (size_t position = 0; position < probes.current.size(); ++position) {
      const FlowSlot slot = probes.plans.back().layout->slots[position];
      if (slot != kNoSlot) visit(slot, probes.current[position]);
    }
  }

  template <class Visit>
  void each_flow(Visit visit) const {
    for (uint32_t device = 0; device < hosts_.size(); ++device)
      each_flow_of(DeviceId{device}, visit);
  }

  const boost::unordered_flat_map<FlowSlot, FlowLosses>& losses() const { return losses_; }
  // Null for most.
  const FlowLosses* losses_of(FlowSlot slot) const;
  // Cheap. False only if the leg has lost nothing in the window.
  bool may_be_lossy(LegId leg) const { return is_lossy_[index(leg)]; }
  // `visit(loss)` for each probe lost on the leg's present path.
  template <class Visit>
  void each_loss(LegId leg, Visit visit) const {
    const FlowLosses* losses = may_be_lossy(leg) ? losses_of(slot_of(leg)) : nullptr;
    if (losses == nullptr) return;
    const Time since = state(leg).path_since;
    for (const Loss& loss : losses->all()) {
      if (loss.direction == leg_direction(leg) && loss.sent_at >= since) visit(loss);
    }
  }

  // Only what happened on the leg's present path counts.
  Tally tally(LegId leg, Interval interval, std::optional<uint32_t> size_class = {}) const;
  // `weight` applies to its deliveries.
  void add_to(Series& series, LegId leg, Time from = {}, double weight = 1) const;
  // Whole probes, whatever their path.
  double delivered(FlowSlot slot, Interval interval, std::optional<uint32_t> size_class = {}) const;
  // Of the reports that ended since then.
  Totals totals(Time since) const;

 private:
  // A flow with probes that wait for the responder's word.
  struct Unanswered {
    PortId responder;
    Time heard_until;  // when they were last looked at
  };

  const HostProbes& prober_of(FlowSlot slot) const;
  FlowSlot adopt(const wire::PlanRecord::Flow& record, DeviceId host);
  void add_trouble(FlowSlot slot, const wire::FlowTrouble& trouble, Time reported_at,
                   bool behind_a_queue);
  void add_fresh(FlowSlot slot, const Loss& loss, Direction direction);
  void add_receipt(DeviceId host, const wire::Receipt& receipt, Time at);
  void unpin(LegId leg);
  // Returns whether some still wait.
  bool judge(FlowSlot slot, Unanswered& waiting, std::span<const Listening> responder);
  void forget_losses(Time horizon);
  void forget_plan(HostProbes& host);

  const Routes& routes_;
  LegTable legs_;
  Blocks<ProbedFlow> flows_;
  std::vector<FlowSlot> free_slots_;
  boost::unordered_flat_map<FlowId, FlowSlot> slots_;
  std::vector<HostProbes> hosts_;  // by device
  std::vector<Duration> longest_slow_;
  boost::unordered_flat_map<FlowSlot, FlowLosses> losses_;
  std::vector<bool> is_lossy_;  // by leg
  boost::unordered_flat_map<FlowSlot, Unanswered> unanswered_;
  std::map<std::chrono::sys_seconds, Totals> totals_;
  std::vector<FreshLoss> fresh_;
  std::vector<TraceHop> hops_;  // kept for its memory
};

}  // namespace fabricscope::analyzer
