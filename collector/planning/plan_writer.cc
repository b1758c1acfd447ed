#include "collector/planning/plan_writer.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// An answer's bitmap covers 64 probes, which must outlast a few timeouts.
constexpr int kMostProbesPerTimeout = 10;

}  // namespace

void write_ports(const Topology& topology, DeviceId host,
                 google::protobuf::RepeatedPtrField<wire::Plan::Port>& ports) {
  for (const PortId nic : topology.device(host).ports) {
    const Port& port = topology.port(nic);
    wire::Plan::Port& entry = *ports.Add();
    entry.set_name(port.name);
    if (port.address) entry.set_address(port.address->bytes());
  }
}

void PlanWriter::write(std::optional<DeviceId> host, bool sprayed, wire::Plan& plan) const {
  plan.mutable_sizes()->Assign(probes_.sizes.begin(), probes_.sizes.end());
  plan.set_timeout_us(static_cast<uint32_t>(probes_.timeout.count()));
  plan.clear_ports();
  if (!host) {
    plan.clear_probed();
    plan.clear_answered();
    return;
  }

  const Topology& topology = planner_.pool().topology();
  const Device& device = topology.device(*host);
  plan.set_in_topology(true);
  plan.set_trace_interval_us(static_cast<uint32_t>(planner_.trace_interval(*host).count()));
  write_ports(topology, *host, *plan.mutable_ports());
  write_flows(device, Direction::kForward, sprayed, *plan.mutable_probed());
  write_flows(device, Direction::kReverse, sprayed, *plan.mutable_answered());
}

void PlanWriter::write_flows(const Device& host, Direction direction, bool sprayed,
                             Entries& entries) const {
  int written = 0;
  for (uint32_t port = 0; port < host.ports.size(); ++port) {
    const PortId nic = host.ports[port];
    const std::vector<FlowTable::End>& ends =
        direction == Direction::kForward ? planner_.flows_from(nic) : planner_.flows_to(nic);
    // In a large fabric each of these is a cache miss, and waiting for them in turn is most of the
    // work.
    for (const FlowTable::End& end : ends) {
      prefetch(*end.planned);
      prefetch(planner_.pool().contact(end.peer));
      prefetch(planner_.flows_from(end.peer));
    }
    for (const FlowTable::End& end : ends) {
      wire::Plan::Flow& entry = written < entries.size() ? entries[written] : *entries.Add();
      entry.set_port(port);
      write_flow(*end.planned, direction, sprayed, entry);
      ++written;
    }
  }
  entries.DeleteSubrange(written, entries.size() - written);
}

void PlanWriter::write_flow(const Planned& planned, Direction direction, bool sprayed,
                            wire::Plan::Flow& entry) const {
  const Flow& flow = planned.flow;
  const Leg& ours = flow.leg(direction);
  const Leg& theirs = flow.legs[1 - index(direction)];
  const Planned::Tracing& tracing = planned.tracing[index(direction)];
  const NicPool::Contact& local = planner_.pool().contact(ours.from);
  const NicPool::Contact& peer = planner_.pool().contact(ours.to);
  // The busier end sets the pace, so neither sends nor answers more than the budget.
  const auto sharers = static_cast<int64_t>(
      std::max(planner_.flows_from(flow.src()).size(), planner_.flows_to(flow.dst()).size()));
  const Duration interval =
      (Duration(1s) * sharers + Duration(probes_.rate_per_nic - 1)) / probes_.rate_per_nic;

  entry.set_id(number(flow.id));
  entry.set_trace_serial(tracing.serial);
  peer.write(*entry.mutable_peer());
  entry.set_source_port(ours.source_port);
  entry.set_peer_source_port(theirs.source_port);
  entry.set_switches(sprayed && !tracing.sampled ? 0 : planned.switches);
  entry.set_interval_us(
      static_cast<uint32_t>(std::max(interval, probes_.timeout / kMostProbesPerTimeout).count()));
  entry.set_max_payload_bytes(std::min(local.max_payload_bytes, peer.max_payload_bytes));
  entry.clear_scout();
  entry.clear_traffic_class();
  if (flow.traffic_class) entry.set_traffic_class(*flow.traffic_class);
}

wire::PlanRecord PlanWriter::record(const std::string& agent, std::optional<DeviceId> host,
                                    uint64_t version, const std::vector<FlowId>& probed) const {
  wire::PlanRecord record;
  record.set_agent(agent);
  record.set_version(version);
  record.mutable_sizes()->Assign(probes_.sizes.begin(), probes_.sizes.end());
  record.set_timeout_us(static_cast<uint32_t>(probes_.timeout.count()));
  if (!host) return record;
  record.mutable_flows()->Reserve(static_cast<int>(probed.size()));
  for (const PortId nic : planner_.pool().topology().device(*host).ports) {
    for (const FlowTable::End& end : planner_.flows_from(nic)) prefetch(*end.planned);
    for (const FlowTable::End& end : planner_.flows_from(nic)) {
      *record.add_flows() = end.planned->flow.to_record();
    }
  }
  // Scouts are counted in reports like any flow, and are between no ports of the topology.
  while (record.flows_size() < std::ssize(probed)) {
    const uint64_t id = number(probed[record.flows_size()]);
    wire::PlanRecord::Flow& scout = *record.add_flows();
    scout.set_id(id);
    scout.set_src(~0U);
    scout.set_dst(~0U);
  }
  return record;
}

}  // namespace fabricscope::collector
