#include "collector/planning/flow_table.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

constexpr size_t kUsualLegsPerLink = 38;
constexpr size_t kUsualFlowsPerNic = 18;

uint32_t leg_key(const Planned& planned, Direction direction) {
  return planned.slot * 2 + static_cast<uint32_t>(direction);
}

bool lacks_a_trace(const Flow& flow) {
  return std::any_of(flow.legs.begin(), flow.legs.end(), [](const Leg& leg) {
    return !leg.is_traced() && leg.source_port != 0 && far_end(leg.from) != leg.to;
  });
}

}  // namespace

FlowTable::FlowTable(const NicPool& pool, const std::vector<uint32_t>& traffic_classes,
                     bool expects_flows)
    : pool_(pool),
      topology_(pool.topology()),
      loads_(topology_),
      legs_by_hop_(topology_.link_count()),
      is_touched_(topology_.devices().size()) {
  const auto add_class = [&](std::optional<uint8_t> traffic_class) {
    const uint32_t links = topology_.link_count();
    classes_.push_back({traffic_class, LinkCover(links), std::vector<Count>(links)});
  };
  // Lists that grew among short-lived messages would scatter the free memory, and slow every
  // malloc.
  for (uint32_t port = 0; expects_flows && port < topology_.link_count(); ++port) {
    if (topology_.is_nic(PortId{port})) {
      loads_[PortId{port}].probed.reserve(kUsualFlowsPerNic);
      loads_[PortId{port}].answered.reserve(kUsualFlowsPerNic);
    } else {
      legs_by_hop_[port].reserve(kUsualLegsPerLink);
    }
  }
  add_class(std::nullopt);
  for (const uint32_t extra : traffic_classes) add_class(static_cast<uint8_t>(extra));
}

Planned& FlowTable::propose(Time now, PortId src, PortId dst, ClassIndex class_index,
                            Random& random, bool temporary, PortPair ports) {
  // Starting from the clock keeps ids fresh even for a collector that has lost its store.
  const FlowId id{std::max(last_id_ + 1, static_cast<uint64_t>(to_micros(now)))};
  if (ports[0] == 0) ports[0] = pool_.random_port(src, random);
  if (ports[1] == 0) ports[1] = pool_.random_port(dst, random);
  Flow flow = Flow::between(id, src, dst, ports[0], ports[1]);
  flow.traffic_class = classes_[class_index].traffic_class;
  return insert(now, std::move(flow), class_index, temporary);
}

void FlowTable::adopt(Time now, Flow flow) {
  const auto its_class = std::find_if(classes_.begin(), classes_.end(), [&](const Class& it) {
    return it.traffic_class == flow.traffic_class;
  });
  if (its_class == classes_.end() || find(flow.id) != nullptr) return;
  const auto class_index = static_cast<ClassIndex>(its_class - classes_.begin());
  insert(now, std::move(flow), class_index, false).logged = true;
}

Planned& FlowTable::insert(Time now, Flow flow, ClassIndex class_index, bool temporary) {
  const FlowId id = flow.id;
  const PortId src = flow.src();
  const PortId dst = flow.dst();
  const auto switches = static_cast<uint8_t>(pool_.routes().switches_between(src, dst).value_or(0));
  const bool awaited = lacks_a_trace(flow);
  Planned& planned = flows_.add({.switches = switches,
                                 .class_index = class_index,
                                 .temporary = temporary,
                                 .awaited = awaited,
                                 .flow = std::move(flow)});
  last_id_ = std::max(last_id_, number(id));
  loads_[src].probed.push_back({&planned, dst, class_index, temporary});
  loads_[dst].answered.push_back({&planned, src, class_index, temporary});
  count_in(planned, 1);
  classes_[class_index].cover.add(planned.flow);
  if (planned.awaited) {
    ++awaited_;
    awaited_since_.emplace_back(now, id);
  }
  added_.push_back(id);
  on_load_change(planned.flow);
  return planned;
}

void FlowTable::retire(FlowId id) {
  Planned* found = find(id);
  if (found == nullptr) return;
  Planned& planned = *found;
  const Flow& flow = planned.flow;
  const auto is_it = [&](const End& end) { return end.planned == &planned; };
  std::erase_if(loads_[flow.src()].probed, is_it);
  std::erase_if(loads_[flow.dst()].answered, is_it);
  count_in(planned, -1);
  classes_[planned.class_index].cover.remove(flow);
  for (const Direction direction : kDirections) unlist_hops(planned, direction);
  stop_awaiting(planned);
  on_load_change(flow);
  flows_.remove(planned);
}

void FlowTable::set_temporary(Planned& planned, bool temporary) {
  count_in(planned, -1);
  planned.temporary = temporary;
  count_in(planned, 1);
  for (auto* ends : {&loads_[planned.flow.src()].probed, &loads_[planned.flow.dst()].answered}) {
    for (End& end : *ends) {
      if (end.planned == &planned) end.temporary = temporary;
    }
  }
}

void FlowTable::count_in(const Planned& planned, int step) {
  if (planned.temporary) return;
  std::vector<Count>& counts = classes_[planned.class_index].counts;
  for (uint16_t* count :
       {&counts[index(planned.flow.src())].probed, &counts[index(planned.flow.dst())].answered}) {
    *count = static_cast<uint16_t>(*count + step);
  }
}

void FlowTable::on_load_change(const Flow& flow) {
  touch(topology_.owner(flow.src()));
  touch(topology_.owner(flow.dst()));
  if (!std::exchange(loads_[flow.dst()].answered_changed, true)) {
    answered_changed_.push_back(flow.dst());
  }
}

void FlowTable::set_path(const wire::PathRecord& path) {
  Planned* planned = find(FlowId{path.flow()});
  if (planned == nullptr) return;
  Flow& flow = planned->flow;
  const Direction direction = direction_of(path.reverse());
  LinkCover& cover = classes_[planned->class_index].cover;
  cover.remove(flow, direction);
  unlist_hops(*planned, direction);
  flow.apply(path, topology_, pool_.routes());
  list_hops(*planned, direction);
  cover.add(flow, direction);
  if (!lacks_a_trace(flow)) stop_awaiting(*planned);
}

wire::PathRecord FlowTable::set_path(LegRef leg, const std::vector<TraceHop>& hops, Time traced_at,
                                     uint32_t vague_hops) {
  wire::PathRecord path;
  path.set_flow(number(leg.planned->flow.id));
  path.set_reverse(leg.direction == Direction::kReverse);
  path.set_traced_at_us(to_micros(traced_at));
  write_hops(hops, path);
  path.set_vague_hops(vague_hops);
  set_path(path);
  return path;
}

// So that a leg's cache misses overlap.
void FlowTable::prefetch_lists(const Leg& leg) const {
  for (const TraceHop& hop : leg.hops()) {
    if (hop) __builtin_prefetch(legs_by_hop_[index(*hop)].data());
  }
}

void FlowTable::list_hops(const Planned& planned, Direction direction) {
  prefetch_lists(planned.flow.leg(direction));
  for (const TraceHop& hop : planned.flow.leg(direction).hops()) {
    if (!hop) continue;
    std::vector<uint32_t>& legs = legs_by_hop_[index(*hop)];
    // Doubling would leave most of the room unused.
    if (legs.size() == legs.capacity()) legs.reserve(legs.size() + legs.size() / 4 + 1);
    legs.push_back(leg_key(planned, direction));
  }
}

void FlowTable::unlist_hops(const Planned& planned, Direction direction) {
  prefetch_lists(planned.flow.leg(direction));
  for (const TraceHop& hop : planned.flow.leg(direction).hops()) {
    if (hop) std::erase(legs_by_hop_[index(*hop)], leg_key(planned, direction));
  }
}

void FlowTable::ask_for_trace(LegRef leg) {
  ++leg.tracing().serial;
  leg.tracing().asked = true;
  touch(topology_.owner(leg.leg().from));
}

void FlowTable::stop_awaiting(Planned& planned) {
  if (planned.awaited) --awaited_;
  planned.awaited = false;
}

void FlowTable::give_up_on_traces(Time added_before) {
  if (awaited_ == 0) awaited_since_.clear();
  while (!awaited_since_.empty() && awaited_since_.front().first <= added_before) {
    if (Planned* planned = find(awaited_since_.front().second)) stop_awaiting(*planned);
    awaited_since_.pop_front();
  }
}

void FlowTable::touch(DeviceId host) {
  if (is_touched_[index(host)]) return;
  is_touched_[index(host)] = true;
  touched_.push_back(host);
}

std::vector<DeviceId> FlowTable::take_touched() {
  // The flows into a NIC share its budget, so their number sets the pace of each.
  for (const PortId nic : std::exchange(answered_changed_, {})) {
    Load& load = loads_[nic];
    load.answered_changed = false;
    const auto answered = static_cast<uint32_t>(load.answered.size());
    if (std::exchange(load.published_answered, answered) == answered) continue;
    for (const End& end : load.answered) touch(topology_.owner(end.peer));
  }
  for (const DeviceId host : touched_) is_touched_[index(host)] = false;
  std::sort(touched_.begin(), touched_.end());
  return std::exchange(touched_, {});
}

LegRef FlowTable::leg_of(uint32_t key) const {
  return {&flows_.at(key / 2), direction_of(key % 2 != 0)};
}

std::vector<LegRef> FlowTable::legs_through(DeviceId device) const {
  return some_legs_through(device, std::numeric_limits<size_t>::max());
}

std::vector<LegRef> FlowTable::some_legs_through(DeviceId device, size_t count) const {
  std::vector<uint32_t> keys;
  for (const PortId port : topology_.device(device).ports) {
    keys.insert(keys.end(), legs_by_hop_[index(port)].begin(), legs_by_hop_[index(port)].end());
  }
  std::vector<LegRef> legs(std::min(count, keys.size()));
  for (size_t taken = 0; taken < legs.size(); ++taken) {
    legs[taken] = leg_of(keys[taken * keys.size() / legs.size()]);
  }
  return legs;
}

}  // namespace fabricscope::collector
