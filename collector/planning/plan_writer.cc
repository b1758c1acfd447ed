#include "collector/planning/plan_writer.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// An answer's bitmap covers 64 probes, which must outlast a few timeouts.
constexpr int kMostProbesPerTimeout = 10;
constexpr Duration kShortestTraceInterval = 20ms;

// The fewest switches in any tier, where a tier is a distance from the hosts.
size_t narrowest_tier(const Topology& topology) {
  std::vector<bool> seen(topology.devices().size());
  std::vector<DeviceId> tier;
  const auto reach = [&](PortId port) {
    const DeviceId device = topology.owner(far_end(port));
    if (topology.device(device).is_host || seen[index(device)]) return;
    seen[index(device)] = true;
    tier.push_back(device);
  };
  for (const PortId nic : topology.nics()) reach(nic);
  size_t narrowest = std::max<size_t>(tier.size(), 1);
  while (!tier.empty()) {
    narrowest = std::min(narrowest, tier.size());
    for (const DeviceId device : std::exchange(tier, {})) {
      for (const PortId port : topology.device(device).ports) reach(port);
    }
  }
  return narrowest;
}

}  // namespace

PlanWriter::PlanWriter(const Topology& topology, const Routes& routes, const Planner& planner,
                       ProbeOptions probes, wire::ProbeKey key, PlannerOptions options)
    : topology_(topology),
      routes_(routes),
      planner_(planner),
      probes_(std::move(probes)),
      key_(std::move(key)),
      options_(options),
      narrowest_tier_(narrowest_tier(topology)) {}

wire::Plan PlanWriter::write(std::optional<DeviceId> host) const {
  wire::Plan plan;
  plan.mutable_sizes()->Add(probes_.sizes.begin(), probes_.sizes.end());
  plan.set_timeout_us(static_cast<uint32_t>(probes_.timeout.count()));
  *plan.mutable_key() = key_;
  if (!host) return plan;

  plan.set_in_topology(true);
  plan.set_trace_interval_us(
      static_cast<uint32_t>(trace_interval(topology_.device(*host)).count()));
  for (const PortId nic : topology_.device(*host).ports) {
    const auto position = static_cast<uint32_t>(plan.ports_size());
    const Port& port = topology_.port(nic);
    wire::Plan::Port& entry = *plan.add_ports();
    entry.set_name(port.name);
    if (port.address) entry.set_address(port.address->bytes());
    for (const FlowId id : planner_.flows_from(nic)) {
      add_flow(*planner_.find(id), Direction::kForward, position, *plan.add_probed());
    }
    for (const FlowId id : planner_.flows_to(nic)) {
      add_flow(*planner_.find(id), Direction::kReverse, position, *plan.add_answered());
    }
  }
  return plan;
}

void PlanWriter::add_flow(const Flow& flow, Direction direction, uint32_t port,
                          wire::Plan::Flow& entry) const {
  const Leg& ours = flow.leg(direction);
  const Leg& theirs = flow.legs[1 - index(direction)];
  const wire::Nic& local = planner_.pool().nics().at(ours.from);
  const wire::Nic& peer = planner_.pool().nics().at(ours.to);
  // The busier end sets the pace, so neither sends nor answers more than the budget.
  const auto sharers = static_cast<int64_t>(
      std::max(planner_.flows_from(flow.src()).size(), planner_.flows_to(flow.dst()).size()));
  const Duration interval =
      (Duration(1s) * sharers + Duration(probes_.rate_per_nic - 1)) / probes_.rate_per_nic;

  entry.set_id(number(flow.id));
  entry.set_port(port);
  entry.set_trace_serial(planner_.flows().at(flow.id).trace_serials[index(direction)]);
  *entry.mutable_peer() = peer.endpoint();
  entry.set_source_port(ours.source_port);
  entry.set_peer_source_port(theirs.source_port);
  entry.set_switches(routes_.switches_between(ours.from, ours.to).value_or(0));
  entry.set_interval_us(
      static_cast<uint32_t>(std::max(interval, probes_.timeout / kMostProbesPerTimeout).count()));
  entry.set_max_payload_bytes(std::min(local.max_payload_bytes(), peer.max_payload_bytes()));
}

// Each trace packet costs one switch one reply. The pace holds even if they all expire at the
// host's own leaf, or all in the narrowest tier; in fact they spread over every hop.
Duration PlanWriter::trace_interval(const Device& host) const {
  const NicPool& pool = planner_.pool();
  size_t nics_per_switch = (pool.nics().size() + narrowest_tier_ - 1) / narrowest_tier_;
  for (const PortId nic : host.ports) {
    nics_per_switch = std::max(nics_per_switch, pool.under(pool.leaf(nic)).size());
  }
  const std::chrono::duration<double> interval(static_cast<double>(nics_per_switch) /
                                               options_.trace_packets_per_switch);
  return std::clamp<Duration>(std::chrono::ceil<Duration>(interval), kShortestTraceInterval, 1h);
}

}  // namespace fabricscope::collector
