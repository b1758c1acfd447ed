// Which flows exist, where they go, and which of them need to be followed.
#include "tests/sim/traffic.h"

#include <algorithm>
#include <stdexcept>

namespace fabricscope::sim {
namespace {

// Every flow is looked at for a report at least every 10 s.
constexpr Duration kLookAhead = 12s;
constexpr double kFarthestSequence = 4e9;

}  // namespace

Traffic::Traffic(const Topology& topology, Machines& machines, Routing& routing, Links& links,
                 bool spraying, Time now, Dice dice)
    : topology_(topology),
      machines_(machines),
      routing_(routing),
      links_(links),
      spraying_(spraying),
      now_(now),
      dice_(dice),
      flows_(topology.link_count()) {}

void Traffic::configure(const wire::Plan& plan) {
  sizes_.assign(plan.sizes().begin(), plan.sizes().end());
  if (sizes_.size() > kMostSizeClasses) throw std::invalid_argument("too many probe sizes");
  timeout_ = Duration(plan.timeout_us());
}

uint32_t Traffic::plan(uint32_t nic, size_t leg, const wire::Plan::Flow& planned) {
  std::optional<uint32_t> slot = flows_.find(planned.id());
  if (!slot) {
    slot = flows_.add(planned.id());
    LiveFlow& flow = flows_[*slot];
    flow.ports[leg] = machines_.nics[nic].port;
    flow.ports[1 - leg] =
        topology_.find_address(IpAddress::from_bytes(planned.peer().address()).value()).value();
    flow.source_ports[leg] = static_cast<uint16_t>(planned.source_port());
    flow.source_ports[1 - leg] = static_cast<uint16_t>(planned.peer_source_port());
    flow.traffic_class =
        planned.has_traffic_class() ? static_cast<uint8_t>(planned.traffic_class()) : kTrafficClass;
    for (const size_t each : {0, 1}) {
      flow.senders[each] = machines_.nic_of_port[index(flow.ports[each])];
      flow.host_delay_ns += machines_.hosts[machines_.nics[flow.senders[each]].host].delay_ns;
      flows_.set_route(*slot, each,
                       routing_.route(flow.ports[each], flow.ports[1 - each], flow.tuple(each)));
    }
  }
  LiveFlow& flow = flows_[*slot];
  const bool known = std::exchange(flow.planned[leg], true);
  if (leg == 1) return *slot;
  flow.max_payload_bytes = static_cast<uint16_t>(planned.max_payload_bytes());
  if (known && flow.interval_us == planned.interval_us()) return *slot;
  if (known) catch_up(flow);
  flow.interval_us = planned.interval_us();
  if (!known) start_probing(flow);
  watch_unless_calm(*slot);
  return *slot;
}

void Traffic::unplan(uint32_t slot, size_t leg) {
  LiveFlow& flow = flows_[slot];
  flow.planned[leg] = false;
  if (leg == 0) flow.exchange.reset();
  if (!flow.planned[1 - leg]) flows_.remove(slot);
}

void Traffic::start_probing(LiveFlow& flow) {
  flow.due = now_ + dice_.between(Duration(), Duration(flow.interval_us));
  flow.next_sequence = 1;
  flow.delivered = {};
  flow.exchange.reset();
  measure_routes(flow);
}

void Traffic::measure_routes(LiveFlow& flow) {
  flow.rtt_ns = 0;
  for (const Route& route : flow.routes) {
    for (const LinkId link : route) flow.rtt_ns += links_.latency_ns(link);
  }
  draw_background_loss(flow);
}

double Traffic::background(const Route& route) const {
  double loss = 0;
  for (size_t hop = 0; hop < route.length; ++hop) {
    const bool varies = spraying_ && hop > 0 && hop + 1 < route.length;
    loss += varies ? links_.mean_background() : links_.background(route.links[hop]);
  }
  return loss;
}

// The gap between independent losses is geometric, so one draw stands for all the probes in it.
void Traffic::draw_background_loss(LiveFlow& flow) {
  const double loss = background(flow.routes[0]) + background(flow.routes[1]);
  const double gap = loss > 0 ? dice_.exponential() / loss : kFarthestSequence;
  flow.background_loss_at =
      static_cast<uint32_t>(std::min(flow.next_sequence + gap, kFarthestSequence));
}

void Traffic::catch_up(LiveFlow& flow) {
  if (flow.exchange || flow.due >= now_) return;
  const auto count = static_cast<uint32_t>(((now_ - flow.due).count() - 1) / flow.interval_us + 1);
  const auto classes = static_cast<uint32_t>(sizes_.size());
  const uint32_t each = count / classes;
  const uint32_t rest = count % classes;
  const uint32_t first = flow.next_sequence % classes;
  for (uint32_t size = 0; size < classes; ++size) {
    const uint32_t turn = size - first + classes * static_cast<uint32_t>(size < first);
    flow.delivered[size] += each + static_cast<uint32_t>(turn < rest);
  }
  flow.next_sequence += count;
  flow.due += Duration(flow.interval_us) * count;
  for (const uint32_t nic : flow.senders) machines_.sends[nic] += count;
  totals_.routine += count;
}

void Traffic::watch(uint32_t slot) {
  LiveFlow& flow = flows_[slot];
  if (!flow.planned[0]) return;
  flow.busy = true;
  if (flow.exchange) return;
  catch_up(flow);
  flow.exchange = std::make_unique<Exchange>(timeout_, flow.next_sequence - 1,
                                             machines_.nics[flow.senders[1]].vouch,
                                             flow.due - Duration(flow.interval_us));
  if (!std::exchange(flow.watched, true)) watched_.push_back(slot);
}

void Traffic::watch_unless_calm(uint32_t slot) {
  if (!is_calm(flows_[slot])) watch(slot);
}

bool Traffic::nears_background_loss(const LiveFlow& flow) {
  return (int64_t{flow.background_loss_at} - flow.next_sequence - 1) * flow.interval_us <
         kLookAhead.count();
}

bool Traffic::is_calm(const LiveFlow& flow) {
  for (const size_t leg : {0, 1}) {
    const Nic& nic = machines_.nics[flow.senders[leg]];
    if (!nic.awake() || nic.no_route > 0 || !flow.routes[leg].arrives) return false;
  }
  return !nears_background_loss(flow) && !meets_impairment(flow);
}

bool Traffic::may_cross(const LiveFlow& flow, LinkId link) {
  return routing_.may_cross(flow.ports[0], flow.ports[1], link) ||
         routing_.may_cross(flow.ports[1], flow.ports[0], link);
}

bool Traffic::meets_impairment(const LiveFlow& flow) {
  if (spraying_) {
    return std::any_of(links_.impaired().begin(), links_.impaired().end(),
                       [&](LinkId link) { return may_cross(flow, link); });
  }
  return std::any_of(flow.routes.begin(), flow.routes.end(), [&](const Route& route) {
    return std::any_of(route.begin(), route.end(),
                       [&](LinkId link) { return links_.is_impaired(link); });
  });
}

void Traffic::impair(LinkId link, const Impairment& impairment) {
  const bool watched_already = links_.is_impaired(link);
  links_.impair(link, impairment);
  if (watched_already) return;
  if (!spraying_ || topology_.is_nic(from_port(link)) || topology_.is_nic(to_port(link))) {
    for (const uint32_t slot : flows_.crossing(link)) watch(slot);
    return;
  }
  for (uint32_t slot = 0; slot < flows_.slots(); ++slot) {
    const LiveFlow& flow = flows_[slot];
    if (flow.planned[0] && !flow.exchange && may_cross(flow, link)) watch(slot);
  }
}

void Traffic::reroute() {
  for (uint32_t slot = 0; slot < flows_.slots(); ++slot) {
    LiveFlow& flow = flows_[slot];
    if (!flow.planned[0] && !flow.planned[1]) continue;
    bool moved = false;
    for (const size_t leg : {0, 1}) {
      const Route route = routing_.route(flow.ports[leg], flow.ports[1 - leg], flow.tuple(leg));
      if (route == flow.routes[leg]) continue;
      flows_.set_route(slot, leg, route);
      moved = true;
    }
    if (!flow.planned[0] || !(moved || spraying_)) continue;
    catch_up(flow);
    measure_routes(flow);
    watch_unless_calm(slot);
  }
}

void Traffic::watch_nic(uint32_t nic) {
  for (const uint32_t slot : flows_.crossing(link_from(machines_.nics[nic].port))) watch(slot);
}

void Traffic::reopen(uint32_t nic) {
  for (const uint32_t slot : flows_.crossing(link_from(machines_.nics[nic].port))) {
    LiveFlow& flow = flows_[slot];
    if (!flow.planned[0]) continue;
    if (flow.senders[0] == nic) {
      start_probing(flow);
      watch_unless_calm(slot);
    } else if (flow.exchange) {
      flow.exchange->retarget();
    }
  }
}

Route Traffic::next_route(const LiveFlow& flow, size_t leg) {
  return spraying_ ? routing_.route(flow.ports[leg], flow.ports[1 - leg], dice_.next())
                   : flow.routes[leg];
}

void Traffic::advance(Time to) {
  std::erase_if(watched_, [&](uint32_t slot) {
    LiveFlow& flow = flows_[slot];
    if (flow.exchange && (flow.busy || flow.due < to)) follow(slot, to);
    flow.watched = flow.exchange != nullptr;
    return !flow.watched;
  });
  now_ = to;
}

}  // namespace fabricscope::sim
