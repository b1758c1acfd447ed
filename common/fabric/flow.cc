#include "common/fabric/flow.h"

namespace fabricscope {

void read_hops(const wire::PathRecord& record, const Topology& topology,
               std::vector<TraceHop>& hops) {
  hops.clear();
  hops.reserve(record.hops_size());
  for (const int32_t hop : record.hops()) {
    const auto port = static_cast<uint32_t>(hop);
    hops.push_back(port < topology.link_count() ? TraceHop(PortId{port}) : std::nullopt);
  }
}

void write_hops(const std::vector<TraceHop>& hops, wire::PathRecord& record) {
  record.mutable_hops()->Reserve(static_cast<int>(hops.size()));
  for (const TraceHop& hop : hops)
    record.add_hops(hop ? static_cast<int32_t>(number(*hop)) : kSilentHop);
}

Flow Flow::between(FlowId id, PortId src, PortId dst, uint16_t forward_port,
                   uint16_t reverse_port) {
  return {id,
          {Leg{.source_port = forward_port, .from = src, .to = dst},
           Leg{.source_port = reverse_port, .from = dst, .to = src}}};
}

std::optional<Flow> Flow::from_record(const wire::PlanRecord::Flow& record,
                                      const Topology& topology) {
  for (const uint32_t port : {record.src(), record.dst()}) {
    if (port >= topology.link_count() || !topology.is_nic(PortId{port})) return std::nullopt;
  }
  Flow flow = between(FlowId{record.id()}, PortId{record.src()}, PortId{record.dst()},
                      static_cast<uint16_t>(record.forward_port()),
                      static_cast<uint16_t>(record.reverse_port()));
  if (record.has_traffic_class()) flow.traffic_class = static_cast<uint8_t>(record.traffic_class());
  return flow;
}

wire::PlanRecord::Flow Flow::to_record() const {
  wire::PlanRecord::Flow record;
  record.set_id(number(id));
  record.set_src(number(src()));
  record.set_dst(number(dst()));
  record.set_forward_port(leg(Direction::kForward).source_port);
  record.set_reverse_port(leg(Direction::kReverse).source_port);
  if (traffic_class) record.set_traffic_class(*traffic_class);
  return record;
}

wire::PathRecord Flow::path_record(Direction direction) const {
  wire::PathRecord record;
  record.set_flow(number(id));
  record.set_reverse(direction == Direction::kReverse);
  write_hops(leg(direction).hops().unpack(), record);
  record.set_vague_hops(leg(direction).vague_hops());
  record.set_traced_at_us(to_micros(leg(direction).traced_at));
  return record;
}

void Flow::apply(const wire::PathRecord& record, const Topology& topology, const Routes& routes) {
  Leg& changed = leg(direction_of(record.reverse()));
  std::vector<TraceHop> hops;
  read_hops(record, topology, hops);
  changed.traced_at = from_micros(std::max<int64_t>(record.traced_at_us(), 1));
  const Path path = routes.path(changed.from, changed.to, hops, record.vague_hops());
  changed.trail = Trail(hops, record.vague_hops(), path, changed.to);
}

}  // namespace fabricscope
