#include "collector/planning/path_watch.h"

#include <algorithm>

#include "collector/planning/ingress_check.h"

namespace fabricscope::collector {
namespace {

// Calls `visit(hop, device)` for each switch of a traced leg that had a next switch to choose.
template <class Visit>
void each_choice(const Topology& topology, const Leg& leg, Visit visit) {
  for (size_t hop = 0; hop + 1 < leg.hops.size(); ++hop) {
    if (leg.hops[hop]) visit(static_cast<int>(hop), topology.owner(*leg.hops[hop]));
  }
}

}  // namespace

std::optional<wire::PathRecord> PathWatch::on_trace(Time now, const wire::Trace& trace) {
  const Leg& leg = planner_.find(FlowId{trace.flow()})->leg(direction_of(trace.reverse()));
  wire::PathRecord path;
  path.set_flow(trace.flow());
  path.set_reverse(trace.reverse());
  path.set_traced_at_us(to_micros(now));
  for (const std::string& hop : trace.hops()) {
    const auto address = IpAddress::from_bytes(hop);
    const auto port = address ? topology_.find_address(*address) : std::nullopt;
    path.add_hops(port ? static_cast<int32_t>(number(*port)) : kSilentHop);
  }
  // A black hole silences the hops behind it, which is when the known path matters most.
  if (leg.traced_at && std::count(path.hops().begin(), path.hops().end(), kSilentHop) >
                           std::count(leg.hops.begin(), leg.hops.end(), std::nullopt)) {
    return std::nullopt;
  }
  path.set_vague_hops(vague_hops(path));
  const Path before = leg.traced;
  planner_.set_path(path);
  new_traces_ = true;
  if (const auto turn = planner_.routes().turn(leg.traced, before)) rerouted_[*turn] = now;
  return path;
}

void PathWatch::on_dark(const Flow& flow) {
  for (const Leg& leg : flow.legs) {
    each_choice(topology_, leg, [&](int /*hop*/, DeviceId device) { to_check_.insert(device); });
  }
}

std::vector<wire::PathRecord> PathWatch::review(Time now) {
  std::vector<wire::PathRecord> changes;
  if (std::exchange(new_traces_, false)) review_answers(changes);
  if (!rerouted_.empty()) doubt_rerouted(now, changes);
  if (!to_check_.empty()) spot_check(now);
  return changes;
}

uint32_t PathWatch::vague_hops(const wire::PathRecord& path) const {
  uint32_t mask = 0;
  for (int hop = 0; hop < path.hops_size(); ++hop) {
    const PortId port{static_cast<uint32_t>(path.hops(hop))};
    if (path.hops(hop) != kSilentHop && vague_switches_.contains(topology_.owner(port))) {
      mask |= 1U << hop;
    }
  }
  return mask;
}

bool PathWatch::take_turn(Time now, std::map<DeviceId, Time>& last_turns, DeviceId device) const {
  if (now - last_turns[device] < options_.hold) return false;
  last_turns[device] = now;
  return true;
}

void PathWatch::doubt_rerouted(Time now, std::vector<wire::PathRecord>& changes) {
  std::map<DeviceId, Time> due;
  for (auto next = rerouted_.begin(); next != rerouted_.end();) {
    const auto entry = next++;
    if (take_turn(now, doubted_at_, entry->first)) due.insert(rerouted_.extract(entry));
  }
  if (due.empty()) return;
  planner_.each_traced_leg([&](const Flow& flow, Direction direction) {
    const Leg& leg = flow.leg(direction);
    std::optional<int> last_sure;
    each_choice(topology_, leg, [&](int hop, DeviceId device) {
      const auto seen = due.find(device);
      if (!last_sure && seen != due.end() && leg.traced_at < seen->second - options_.simultaneous) {
        last_sure = hop;
      }
    });
    if (!last_sure) return;
    wire::PathRecord& path = changes.emplace_back(flow.path_record(direction));
    std::fill(path.mutable_hops()->begin() + *last_sure + 1, path.mutable_hops()->end(),
              kSilentHop);
    path.set_vague_hops(vague_hops(path));
    planner_.set_path(path);
    planner_.ask_for_trace(flow.id, direction);
  });
}

void PathWatch::spot_check(Time now) {
  std::map<DeviceId, std::vector<std::pair<FlowId, Direction>>> legs_through;
  for (const DeviceId device : std::exchange(to_check_, {})) {
    if (take_turn(now, checked_at_, device)) legs_through[device];
  }
  if (legs_through.empty()) return;
  planner_.each_traced_leg([&](const Flow& flow, Direction direction) {
    each_choice(topology_, flow.leg(direction), [&](int /*hop*/, DeviceId device) {
      const auto legs = legs_through.find(device);
      if (legs != legs_through.end()) legs->second.emplace_back(flow.id, direction);
    });
  });
  for (const auto& [device, legs] : legs_through) {
    const size_t count = std::min<size_t>(legs.size(), options_.spot_check_legs);
    for (size_t taken = 0; taken < count; ++taken) {
      const auto [flow, direction] = legs[taken * legs.size() / count];
      planner_.ask_for_trace(flow, direction);
    }
  }
}

void PathWatch::review_answers(std::vector<wire::PathRecord>& changes) {
  IngressCheck check(topology_);
  planner_.each_traced_leg(
      [&](const Flow& flow, Direction direction) { check.add(flow.leg(direction)); });
  std::set<DeviceId> vague = check.vague_switches();
  if (vague == vague_switches_) return;
  vague_switches_ = std::move(vague);
  planner_.each_traced_leg([&](const Flow& flow, Direction direction) {
    wire::PathRecord path = flow.path_record(direction);
    if (vague_hops(path) == path.vague_hops()) return;
    path.set_vague_hops(vague_hops(path));
    planner_.set_path(path);
    changes.push_back(std::move(path));
  });
}

}  // namespace fabricscope::collector
