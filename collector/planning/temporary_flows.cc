#include "collector/planning/temporary_flows.h"

#include <algorithm>

namespace fabricscope::collector {

bool TemporaryFlows::has_room(PortId src, PortId dst) const {
  return table_.flows_from(src).size() < most_per_nic_ &&
         table_.flows_to(dst).size() < most_per_nic_;
}

std::optional<FlowId> TemporaryFlows::propose(Time now, PortId src, PortId dst) {
  if (!has_room(src, dst)) return std::nullopt;
  // The extra classes get the share that they have among routine flows.
  ClassIndex class_index = 0;
  if (table_.classes() > 1 && random_() % (planner_.own_flows_per_extra + 1) == 0) {
    class_index = static_cast<ClassIndex>(1 + random_() % (table_.classes() - 1U));
  }
  if (!pool_.can_use(src, class_index)) class_index = 0;
  return table_.propose(now, src, dst, class_index, random_, true).flow.id;
}

void TemporaryFlows::widen(Time now, LinkId link) {
  const auto recent = std::find_if(widenings_.begin(), widenings_.end(), [&](const Widening& it) {
    return now - it.since < options_.widen_again_after;
  });
  if (static_cast<size_t>(widenings_.end() - recent) >= options_.most_links_widened ||
      std::any_of(recent, widenings_.end(), [&](const Widening& it) { return it.link == link; })) {
    return;
  }
  Widening& widening = widenings_.emplace_back(Widening{link, now});
  for (uint32_t proposal = 0; proposal < options_.proposals_per_link; ++proposal) {
    const auto pair = pool_.pair_across(link, random_);
    if (!pair) return;
    auto [src, dst] = *pair;
    const Routes& routes = pool_.routes();
    const double chance =
        routes.share(routes.path(src, dst), link) + routes.share(routes.path(dst, src), link);
    if (chance < options_.faintest_chance) return;
    // Answers cross the link as well as probes do, so the two ends share the work.
    if (proposal % 2 != 0) std::swap(src, dst);
    if (const auto id = propose(now, src, dst)) widening.flows.push_back(*id);
  }
}

// All at once, so that each host gets one new plan.
void TemporaryFlows::sift(Time now, Widening& widening) {
  const bool waiting = std::any_of(widening.flows.begin(), widening.flows.end(), [&](FlowId id) {
    const Planned* planned = table_.find(id);
    return planned != nullptr && planned->awaited;
  });
  if (waiting || now - widening.since < options_.keep_missing_for) return;
  widening.sifted = true;
  const auto may_cross = [&](const Leg& leg) {
    const Routes& routes = pool_.routes();
    return routes.share(leg.traced().empty() ? routes.path(leg.from, leg.to) : leg.traced(),
                        widening.link) > 0;
  };
  for (const FlowId id : widening.flows) {
    const Planned* planned = table_.find(id);
    if (planned != nullptr && !is_lossy(now, *planned, planner_) &&
        std::none_of(planned->flow.legs.begin(), planned->flow.legs.end(), may_cross)) {
      table_.retire(id);
    }
  }
}

void TemporaryFlows::mesh(Time now, std::vector<PortId> nics, Duration keep_for) {
  std::sort(nics.begin(), nics.end());
  nics.erase(std::unique(nics.begin(), nics.end()), nics.end());
  if (!meshes_.contains(nics) && meshes_.size() >= options_.most_meshes) return;
  Mesh& mesh = meshes_[nics];
  mesh.until = std::max(mesh.until, now + std::min(keep_for, options_.longest_mesh));
  std::erase_if(mesh.flows, [&](FlowId id) { return table_.find(id) == nullptr; });
  size_t room = options_.most_mesh_flows;
  for (const auto& [members, other] : meshes_) room -= other.flows.size();
  std::erase_if(nics, [&](PortId nic) { return !pool_.has(nic); });
  fill(now, nics, mesh, room);
}

void TemporaryFlows::fill(Time now, const std::vector<PortId>& nics, Mesh& mesh, size_t room) {
  std::map<PortId, uint32_t> flows_from;
  for (const FlowId id : mesh.flows) ++flows_from[table_.find(id)->flow.src()];
  std::map<DeviceId, std::vector<PortId>> by_host;
  for (const PortId nic : nics) by_host[pool_.topology().owner(nic)].push_back(nic);
  Hosts hosts;
  for (auto& [host, ports] : by_host) hosts.push_back(std::move(ports));
  std::shuffle(hosts.begin(), hosts.end(), random_);

  const size_t others = std::max<size_t>(hosts.size(), 2) - 1;
  for (uint32_t round = 0; round < options_.mesh_flows_per_nic; ++round) {
    for (size_t host = 0; host < hosts.size(); ++host) {
      for (size_t port = 0; port < hosts[host].size(); ++port) {
        const PortId src = hosts[host][port];
        if (room == 0 || flows_from[src] > round) continue;
        // A host's NICs go round the other hosts one after another, and so reach them all soonest.
        const size_t step = 1 + (port * options_.mesh_flows_per_nic + round) % others;
        const auto peer = peer_among(hosts, host + step, src);
        const auto id = peer ? propose(now, src, *peer) : std::nullopt;
        if (!id) continue;
        mesh.flows.push_back(*id);
        ++flows_from[src];
        --room;
      }
    }
  }
}

// The least busy on the first host that has one for `src`, or else any NIC of the fabric.
std::optional<PortId> TemporaryFlows::peer_among(const Hosts& hosts, size_t first,
                                                 PortId src) const {
  for (size_t step = 0; step < hosts.size(); ++step) {
    std::vector<PortId> peers = hosts[(first + step) % hosts.size()];
    std::erase_if(peers, [&](PortId peer) { return !pool_.can_pair(src, peer); });
    if (peers.empty()) continue;
    std::shuffle(peers.begin(), peers.end(), random_);
    return *std::min_element(peers.begin(), peers.end(), [&](PortId a, PortId b) {
      return table_.flows_to(a).size() < table_.flows_to(b).size();
    });
  }
  const std::vector<PortId> anywhere = pool_.sample_peers(src, false, 1, random_);
  return anywhere.empty() ? std::nullopt : std::optional(anywhere.front());
}

void TemporaryFlows::pin(Time now, PortId src, PortId dst, PortPair ports, Duration keep_for) {
  if (!pool_.can_pair(src, dst)) return;
  // Connections that differ only in ports that cannot be had share one flow.
  if (!pool_.can_send_from(src, ports[0])) ports[0] = 0;
  if (!pool_.can_send_from(dst, ports[1])) ports[1] = 0;
  auto entry = pins_.find({src, dst, ports});
  if (entry == pins_.end()) {
    if (!has_room_for_pin(src, dst)) return;
    entry = pins_.emplace(PinKey{src, dst, ports}, Pin{.ports = ports}).first;
    ++pins_from_[src];
    ++pins_to_[dst];
  }
  Pin& pin = entry->second;
  pin.until = std::max(pin.until, now + std::min(keep_for, options_.longest_pin));
  if (table_.find(pin.flow) == nullptr)
    pin.flow = flow_for_pin(now, src, dst, pin.ports).value_or(FlowId{});
}

bool TemporaryFlows::has_room_for_pin(PortId src, PortId dst) const {
  const auto is_full = [&](const std::map<PortId, uint32_t>& counts, PortId nic) {
    const auto count = counts.find(nic);
    return count != counts.end() && count->second >= options_.pins_per_nic;
  };
  return pins_.size() < options_.most_pins && !is_full(pins_from_, src) && !is_full(pins_to_, dst);
}

// The log does not say which flows were pinned, so a restart leaves them among the routine ones.
std::optional<FlowId> TemporaryFlows::flow_for_pin(Time now, PortId src, PortId dst,
                                                   PortPair ports) {
  const auto fits = [](uint16_t wanted, const Leg& leg) {
    return wanted == 0 || wanted == leg.source_port;
  };
  for (const FlowTable::End& end : table_.flows_from(src)) {
    const Flow& flow = end.planned->flow;
    if (ports != PortPair{} && end.peer == dst && end.class_index == 0 && !end.temporary &&
        fits(ports[0], flow.legs[0]) && fits(ports[1], flow.legs[1])) {
      table_.set_temporary(*end.planned, true);
      return flow.id;
    }
  }
  if (!has_room(src, dst)) return std::nullopt;
  return table_.propose(now, src, dst, 0, random_, true, ports).flow.id;
}

void TemporaryFlows::on_ports_taken(const Flow& flow, std::array<bool, 2> taken) {
  for (auto next = pins_.lower_bound({flow.src(), flow.dst(), {}});
       next != pins_.end() && std::get<0>(next->first) == flow.src(); ++next) {
    Pin& pin = next->second;
    if (pin.flow != flow.id) continue;
    if (taken[0]) pin.ports[0] = 0;
    if (taken[1]) pin.ports[1] = 0;
  }
}

void TemporaryFlows::expire_pins(Time now) {
  for (const auto& [key, pin] : pins_) {
    if (now < pin.until) continue;
    release(now, {pin.flow});
    --pins_from_[std::get<0>(key)];
    --pins_to_[std::get<1>(key)];
  }
  std::erase_if(pins_, [&](const auto& entry) { return now >= entry.second.until; });
}

void TemporaryFlows::release(Time now, const std::vector<FlowId>& flows) {
  for (const FlowId id : flows) {
    Planned* planned = table_.find(id);
    if (planned != nullptr && is_lossy(now, *planned, planner_)) {
      table_.set_temporary(*planned, false);
    } else {
      table_.retire(id);
    }
  }
}

void TemporaryFlows::review(Time now) {
  while (!widenings_.empty() && now - widenings_.front().since >= options_.keep_crossing_for) {
    release(now, widenings_.front().flows);
    widenings_.pop_front();
  }
  for (Widening& widening : widenings_) {
    if (!widening.sifted) sift(now, widening);
  }
  for (const auto& [nics, mesh] : meshes_) {
    if (now >= mesh.until) release(now, mesh.flows);
  }
  std::erase_if(meshes_, [&](const auto& entry) { return now >= entry.second.until; });
  expire_pins(now);
}

}  // namespace fabricscope::collector
