#pragma once

#include "collector/discovery/discovery.h"
#include "collector/plan_shelf.h"
#include "collector/registry.h"

namespace fabricscope::collector {

// Passes to discovery what one collector hears, in names in place of that collector's ids, and
// adds the scouts to its plans.
class Lookout {
 public:
  Lookout(Discovery& discovery, const Topology& topology, const Registry& registry)
      : discovery_(discovery), topology_(topology), registry_(registry) {}

  // The agent has come, gone or registered anew. Returns whether its plan must list other ports.
  bool on_change(Time now, const std::string& agent);
  void on_counts(Time now, const wire::Report& report, const PlanShelf& plans,
                 const FlowTable& flows);
  void on_scout_trace(Time now, const std::string& agent, const wire::Trace& trace);
  // `hops` is the trace in the topology's ports, and `all_known` if that has all its addresses.
  void on_trace(Time now, const Leg& leg, const wire::Trace& trace,
                const std::vector<TraceHop>& hops, bool all_known);
  // Call every second. Returns the agents whose scouts have changed.
  std::set<std::string> review(Time now);

  void complete_plan(const std::string& agent, wire::Plan& plan) const;

 private:
  bool has_scouts() const { return topology_.discovered() || !topology_.displaced().empty(); }
  bool is_under_group(DeviceId host) const;
  bool is_as_planned(const Leg& leg, std::span<const TraceHop> hops) const;
  // The host's NICs that belong in the topology and are not in it.
  std::set<std::string> ports_without_place(const std::string& agent) const;

  Discovery& discovery_;
  const Topology& topology_;
  const Registry& registry_;
  Time noted_at_;
  // NICs whose first hop has been odd. Their ordinary traces count too, or it would seem always to
  // be.
  std::set<PortId> watched_;
};

// A stand-in is one hop, however many switches it stands for, and a bridge is a switch that no
// trace counts. Adds or takes out silent hops until there is one for each switch.
void fit_silence(size_t switches, std::vector<TraceHop>& hops);

}  // namespace fabricscope::collector
