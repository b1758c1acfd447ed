#include "collector/planning/planner.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// New flows wait while more than this share of the flows still wait for their traces.
constexpr double kTraceBacklog = 0.1;
constexpr Duration kShortestTraceInterval = 20ms;
// A NIC that is topped up to its limit must still have room for the analyzer's flows.
constexpr uint32_t kRoomForTemporaryFlows = 8;

uint32_t flows_per_extra_class(const ProbeOptions& probes, const PlannerOptions& options) {
  const auto classes = static_cast<uint32_t>(probes.traffic_classes.size());
  if (classes == 0) return 0;
  const uint32_t sharers = classes * options.own_flows_per_extra;
  return std::max((probes.flows_per_nic + sharers / 2) / sharers, 1U);
}

}  // namespace

Planner::Planner(const Topology& topology, const Routes& routes, const ProbeOptions& probes,
                 uint64_t seed, PlannerOptions options)
    : topology_(topology),
      flows_per_nic_(probes.flows_per_nic + static_cast<uint32_t>(probes.traffic_classes.size()) *
                                                flows_per_extra_class(probes, options)),
      options_(options),
      random_(seed),
      pool_(topology, routes),
      table_(pool_, probes.traffic_classes, probes.flows_per_nic > 0),
      temporary_(pool_, table_, random_,
                 flows_per_nic_ * options.most_flows_factor + kRoomForTemporaryFlows, options) {
  ClassPlanner::Goal goal{0, probes.flows_per_nic, options.legs_per_link};
  for (; probes.flows_per_nic > 0 && goal.class_index < table_.classes(); ++goal.class_index) {
    classes_.emplace_back(pool_, table_, random_, goal, options);
    goal.flows_per_nic = flows_per_extra_class(probes, options);
    goal.legs_per_link = options.legs_per_link_in_extra_class;
  }
}

std::vector<FlowId> Planner::flows_of(PortId nic) const {
  std::vector<FlowId> ids;
  for (const auto* ends : {&flows_from(nic), &flows_to(nic)}) {
    for (const FlowTable::End& end : *ends) ids.push_back(end.planned->flow.id);
  }
  return ids;
}

bool Planner::can_carry(const Flow& flow) const {
  return pool_.can_pair(flow.src(), flow.dst()) &&
         std::all_of(flow.legs.begin(), flow.legs.end(), [&](const Leg& leg) {
           return pool_.can_send_from(leg.from, leg.source_port);
         });
}

bool Planner::set_nics(const std::map<DeviceId, ActiveNics>& hosts) {
  bool changed = false;
  bool joined = false;
  std::vector<PortId> to_check;
  for (const auto& [host, nics] : hosts) {
    for (const PortId nic : topology_.device(host).ports) {
      const auto active = nics.find(nic);
      joined |= active != nics.end() && !pool_.has(nic);
      const bool differs =
          pool_.set(nic, active == nics.end() ? nullptr : &active->second, random_);
      changed |= differs;
      // Flows restored from the log may be those of a NIC that has never been active.
      if (differs || !pool_.has(nic)) to_check.push_back(nic);
    }
  }
  for (const PortId nic : to_check) {
    for (const FlowId id : flows_of(nic)) {
      const Flow& flow = *find(id);
      for (const Leg& leg : flow.legs) table_.touch(topology_.owner(leg.from));
      if (!can_carry(flow)) table_.retire(id);
    }
  }
  if (joined) {
    for (ClassPlanner& planner : classes_) planner.forget_failures();
  }
  return changed;
}

void Planner::retire_flows_of(DeviceId host) {
  for (const PortId nic : topology_.device(host).ports) {
    for (const FlowId id : flows_of(nic)) table_.retire(id);
  }
}

const Flow* Planner::find(FlowId id) const {
  const Planned* planned = table_.find(id);
  return planned == nullptr ? nullptr : &planned->flow;
}

void Planner::replan(Time now, bool sprayed) {
  table_.give_up_on_traces(now - trace_patience());
  temporary_.review(now);
  const bool traces_are_in =
      flows().size() > 0 &&
      static_cast<double>(table_.awaited()) <= kTraceBacklog * static_cast<double>(flows().size());
  if (traces_are_in && !rotated_at_) rotated_at_ = now;
  const bool rotating = traces_are_in && now - *rotated_at_ >= options_.rotation_interval;
  if (rotating) rotated_at_ = now;
  const bool tuning = rotating || pool_.size() <= options_.most_nics_tuned_each_tick;
  for (ClassPlanner& planner : classes_) {
    if (tuning) planner.trim(now);
    if (tuning && traces_are_in && !sprayed) planner.top_up(now);
    if (rotating) planner.rotate(now);
    planner.fill(now);
  }
}

// Each trace packet costs one switch one reply. The pace holds even if they all expire at the
// host's own leaf, or all in the narrowest tier; in fact they spread over every hop.
Duration Planner::trace_interval_among(size_t nics_under_leaf) const {
  const size_t narrowest = pool_.tiers().narrowest();
  const size_t nics_per_switch =
      std::max((pool_.size() + narrowest - 1) / narrowest, nics_under_leaf);
  const std::chrono::duration<double> interval(static_cast<double>(nics_per_switch) /
                                               options_.trace_packets_per_switch);
  return std::clamp<Duration>(std::chrono::ceil<Duration>(interval), kShortestTraceInterval, 1h);
}

Duration Planner::trace_interval(DeviceId host) const {
  size_t most = 0;
  for (const PortId nic : topology_.device(host).ports) {
    most = std::max(most, pool_.under(pool_.leaf(nic)).size());
  }
  return trace_interval_among(most);
}

// Half as long again as a NIC takes to trace all its legs.
Duration Planner::trace_patience() const {
  const int64_t hops = pool_.tiers().most_hops();
  return std::max(options_.trace_patience, trace_interval_among(0) * hops * flows_per_nic_ * 3);
}

}  // namespace fabricscope::collector
