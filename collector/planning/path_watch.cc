#include "collector/planning/path_watch.h"

#include <algorithm>

#include <spdlog/spdlog.h>

namespace fabricscope::collector {
namespace {

// Calls `visit(hop, device)` for each switch of a traced leg that had a next switch to choose.
template <class Visit>
void each_choice(const Topology& topology, const Leg& leg, Visit visit) {
  for (size_t hop = 0; hop + 1 < leg.hops().size(); ++hop) {
    if (const TraceHop port = leg.hops()[hop]) visit(static_cast<int>(hop), topology.owner(*port));
  }
}

template <class Hops>
std::ptrdiff_t silent_hops(const Hops& hops) {
  return std::count(hops.begin(), hops.end(), std::nullopt);
}

}  // namespace

PathWatch::PathWatch(Planner& planner, uint64_t seed, PathWatchOptions options)
    : topology_(planner.pool().topology()),
      planner_(planner),
      table_(planner.table()),
      options_(options),
      spray_(planner.pool(), table_, seed),
      table_paths_(planner.pool(), table_),
      ingress_(topology_) {}

std::optional<wire::PathRecord> PathWatch::on_trace(Time now, LegRef leg,
                                                    const std::vector<TraceHop>& hops) {
  const bool asked = std::exchange(leg.tracing().asked, false);
  spray_.on_trace(leg, hops);
  if (sprayed() || is_poorer(leg, hops)) return std::nullopt;
  Leg& known = leg.planned->flow.leg(leg.direction);
  if (known.is_traced() && hops == known.hops() && vague_hops(hops) == known.vague_hops()) {
    known.traced_at = now;
    // The analyzer needs to hear that a path still holds only if it may accuse a link on it.
    if (!asked && !is_witness(now, *leg.planned, planner_.options())) return std::nullopt;
    return leg.planned->flow.path_record(leg.direction);
  }
  const Path before = known.traced();
  wire::PathRecord path = set_path(leg, hops, now);
  new_traces_ = true;
  if (const auto turn = planner_.pool().routes().turn(known.traced(), before))
    rerouted_[*turn] = std::max(rerouted_[*turn], now);
  return path;
}

// A black hole silences the hops behind it, which is when the known path matters most. So a trace
// with more silent hops stands only if it shows that the known path is no longer the one.
bool PathWatch::is_poorer(LegRef leg, const std::vector<TraceHop>& hops) const {
  const Leg& known = leg.leg();
  const uint8_t earlier_holes = std::exchange(leg.tracing().holes, 0);
  if (!known.is_traced() || silent_hops(hops) <= silent_hops(known.hops()) ||
      contradict(known.hops().unpack(), hops)) {
    return false;
  }
  if (!hops.back()) return true;
  if (earlier_holes + 1 >= options_.holes_believed) return false;
  leg.tracing().holes = static_cast<uint8_t>(earlier_holes + 1);
  return true;
}

wire::PathRecord PathWatch::set_path(LegRef leg, const std::vector<TraceHop>& hops,
                                     Time traced_at) {
  return table_.set_path(leg, hops, traced_at, vague_hops(hops));
}

uint32_t PathWatch::vague_hops(const std::vector<TraceHop>& hops) const {
  uint32_t mask = 0;
  for (size_t hop = 0; hop < hops.size() && !vague_switches_.empty(); ++hop) {
    if (hops[hop] && vague_switches_.contains(topology_.owner(*hops[hop]))) mask |= 1U << hop;
  }
  return mask;
}

void PathWatch::on_dark(const Flow& flow) {
  if (table_paths_.governs(flow.legs[0])) return table_paths_.on_dark(flow);
  for (const Leg& leg : flow.legs) {
    each_choice(topology_, leg, [&](int /*hop*/, DeviceId device) { ++dark_flows_[device]; });
  }
}

std::vector<wire::PathRecord> PathWatch::review(Time now) {
  Changes changes;
  table_paths_.review(now, changes);
  const bool was_sprayed = sprayed();
  spray_.review(now);
  if (sprayed() != was_sprayed) on_spraying_changed(now, changes);
  if (sprayed()) return changes;
  review_answers(changes);
  doubt_rerouted(now, changes);
  spot_check(now);
  return changes;
}

void PathWatch::forget_path(Time now, LegRef leg, Changes& changes) {
  const Leg& known = leg.leg();
  if (known.source_port == 0 || leg.planned->switches == 0) return;
  if (known.is_traced() && silent_hops(known.hops()) == std::ssize(known.hops())) return;
  changes.push_back(set_path(leg, std::vector<TraceHop>(leg.planned->switches), now));
}

void PathWatch::on_spraying_changed(Time now, Changes& changes) {
  spdlog::warn(sprayed()
                   ? "traces of one flow disagree, as under packet spraying; paths are now sets"
                   : "traces of one flow agree again; tracing every path");
  rerouted_.clear();
  dark_flows_.clear();
  vague_switches_.clear();
  ingress_.clear();
  next_nic_ = 0;
  for (const PortId nic : topology_.nics()) {
    table_.touch(topology_.owner(nic));
    for (const FlowTable::End& end : table_.flows_from(nic)) {
      for (const Direction direction : kDirections) {
        const LegRef leg{end.planned, direction};
        if (sprayed()) {
          forget_path(now, leg, changes);
        } else {
          table_.ask_for_trace(leg);
        }
      }
    }
  }
}

std::vector<wire::PathRecord> PathWatch::paths_of_new_flows(Time now) {
  Changes changes;
  for (const FlowId id : table_.take_added()) {
    table_paths_.place(now, id, changes);
    Planned* planned = sprayed() ? table_.find(id) : nullptr;
    if (planned == nullptr) continue;
    for (const Direction direction : kDirections) forget_path(now, {planned, direction}, changes);
  }
  return changes;
}

void PathWatch::doubt_rerouted(Time now, Changes& changes) {
  std::map<DeviceId, Time> due;
  for (auto next = rerouted_.begin(); next != rerouted_.end();) {
    const auto entry = next++;
    if (now - doubted_at_[entry->first] < options_.hold) continue;
    doubted_at_[entry->first] = now;
    due.insert(rerouted_.extract(entry));
  }
  for (const auto& [device, seen_at] : due) {
    for (const LegRef leg : table_.legs_through(device)) doubt(leg, due, changes);
  }
}

void PathWatch::doubt(LegRef leg, const std::map<DeviceId, Time>& rerouted, Changes& changes) {
  const Leg& known = leg.leg();
  std::optional<int> last_sure;
  each_choice(topology_, known, [&](int hop, DeviceId device) {
    const auto seen = rerouted.find(device);
    if (!last_sure && seen != rerouted.end() &&
        known.traced_at < seen->second - options_.simultaneous) {
      last_sure = hop;
    }
  });
  if (!last_sure) return;
  std::vector<TraceHop> hops = known.hops().unpack();
  std::fill(hops.begin() + *last_sure + 1, hops.end(), std::nullopt);
  // One that is already in doubt has been asked for, and asking again would restart its trace.
  if (hops == known.hops()) return;
  changes.push_back(set_path(leg, hops, known.traced_at));
  table_.ask_for_trace(leg);
}

void PathWatch::spot_check(Time now) {
  std::vector<std::pair<uint32_t, DeviceId>> darkest;
  for (const auto& [device, flows] : std::exchange(dark_flows_, {})) {
    if (now - checked_at_[device] >= options_.hold) darkest.emplace_back(flows, device);
  }
  std::sort(darkest.rbegin(), darkest.rend());
  darkest.resize(std::min(darkest.size(), options_.spot_check_switches));
  for (const auto& [flows, device] : darkest) {
    checked_at_[device] = now;
    // For half of a leaf's legs it is the last switch, where there is nothing to choose.
    std::vector<LegRef> legs =
        table_.some_legs_through(device, size_t{4} * options_.spot_check_legs);
    const DeviceId checked = device;
    std::erase_if(legs, [&](LegRef leg) { return planner_.pool().leaf(leg.leg().to) == checked; });
    const size_t count = std::min<size_t>(legs.size(), options_.spot_check_legs);
    for (size_t taken = 0; taken < count; ++taken) {
      table_.ask_for_trace(legs[taken * legs.size() / count]);
    }
  }
}

// A large fabric takes many ticks to go through. A switch is distrusted as soon as it is caught,
// and trusted again only at the end.
void PathWatch::review_answers(Changes& changes) {
  if (!ingress_.matters() || (next_nic_ == 0 && !std::exchange(new_traces_, false))) return;
  const std::vector<PortId>& nics = topology_.nics();
  const size_t end = std::min(next_nic_ + options_.ingress_check_nics, nics.size());
  for (; next_nic_ < end; ++next_nic_) {
    std::vector<const Leg*> legs;
    for (const FlowTable::End& it : table_.flows_from(nics[next_nic_])) {
      legs.push_back(&it.planned->flow.leg(Direction::kForward));
    }
    for (const FlowTable::End& it : table_.flows_to(nics[next_nic_])) {
      legs.push_back(&it.planned->flow.leg(Direction::kReverse));
    }
    // A table gives a sender the same one of several cables in good faith.
    std::erase_if(legs, [&](const Leg* leg) { return table_paths_.governs(*leg); });
    ingress_.add_sender(legs);
  }
  std::set<DeviceId> vague = ingress_.vague_switches();
  if (next_nic_ < nics.size()) {
    vague.insert(vague_switches_.begin(), vague_switches_.end());
  } else {
    next_nic_ = 0;
    ingress_.clear();
  }
  std::vector<DeviceId> changed;
  std::set_symmetric_difference(vague.begin(), vague.end(), vague_switches_.begin(),
                                vague_switches_.end(), std::back_inserter(changed));
  vague_switches_ = std::move(vague);
  for (const DeviceId device : changed) {
    for (const LegRef leg : table_.legs_through(device)) {
      const Leg& known = leg.leg();
      const std::vector<TraceHop> hops = known.hops().unpack();
      if (vague_hops(hops) == known.vague_hops()) continue;
      changes.push_back(set_path(leg, hops, known.traced_at));
    }
  }
}

}  // namespace fabricscope::collector
