#include "collector/discovery/scouts.h"

#include <algorithm>

#include "collector/discovery/nic_book.h"
#include "collector/planning/nic_pool.h"

namespace fabricscope::collector {
namespace {

// All of a NIC's scouts that can be delivered have been by then.
constexpr Duration kAllHeardAfter = 2s;
constexpr Duration kShortestScoutTraceInterval = 20ms;
constexpr uint32_t kMostRoundDoublings = 10;

auto kind_of(const wire::Nic& nic, const std::string& port) {
  const auto address = IpAddress::from_bytes(nic.endpoint().address());
  return std::tuple(nic.transport(), address && address->is_v4(), port);
}

}  // namespace

template <class Goes>
void Scouts::retire(const std::string& name, Goes goes) {
  for (const FlowId id : std::set(nics_.at(name).flows)) {
    const Scout& scout = flows_.at(id);
    if (!goes(scout)) continue;
    --nics_.at(scout.nics[1]).answered;
    for (const std::string& nic : scout.nics) {
      const std::string host = host_of(nic);
      nics_.at(nic).flows.erase(id);
      flows_by_host_[host].erase(id);
      if (flows_by_host_[host].empty()) flows_by_host_.erase(host);
      touched_.insert(host);
    }
    flows_.erase(id);
  }
}

void Scouts::set_nics(const std::string& host,
                      const std::vector<std::pair<wire::Nic, bool>>& nics) {
  const std::string prefix = nic_name(host, "");
  for (auto known = nics_.lower_bound(prefix);
       known != nics_.end() && known->first.starts_with(prefix);) {
    const std::string was = known->second.nic.SerializeAsString();
    if (std::any_of(nics.begin(), nics.end(),
                    [&](const auto& it) { return it.first.SerializeAsString() == was; })) {
      ++known;
      continue;
    }
    retire(known->first, [](const Scout&) { return true; });
    waiting_.erase(known->first);
    known = nics_.erase(known);
  }
  for (const auto& [nic, is_waiting] : nics) {
    const std::string name = nic_name(host, nic.port());
    nics_[name].nic = nic;
    if (is_waiting) {
      waiting_.try_emplace(name);
    } else if (waiting_.erase(name) > 0) {
      retire(name, [&](const Scout& it) { return it.nics[0] == name; });
    }
  }
}

void Scouts::mark_delivered(Time now, Scout& scout) {
  scout.delivered = true;
  for (const std::string& nic : scout.nics) {
    const auto waiting = waiting_.find(nic);
    if (waiting != waiting_.end() && !waiting->second.reached_at) waiting->second.reached_at = now;
  }
}

std::optional<Scouts::Ends> Scouts::on_delivery(Time now, const std::string& host, FlowId id) {
  const auto found = flows_.find(id);
  if (found == flows_.end() || host_of(found->second.nics[0]) != host) return std::nullopt;
  mark_delivered(now, found->second);
  return Ends{found->second.nics[0], found->second.nics[1]};
}

std::optional<Scouts::Ends> Scouts::on_trace(Time now, const std::string& host,
                                             const wire::Trace& trace) {
  const auto found = flows_.find(FlowId{trace.flow()});
  const size_t side = trace.reverse() ? 1 : 0;
  if (found == flows_.end() || host_of(found->second.nics[side]) != host) return std::nullopt;
  Scout& scout = found->second;
  scout.traced[side] = true;
  // Only an answer shows that the two reach each other both ways.
  if (side == 0 && trace.whole()) mark_delivered(now, scout);
  return Ends{scout.nics[side], scout.nics[1 - side]};
}

bool Scouts::is_ready(Time now, const std::string& name, const Waiting& waiting) const {
  if (!waiting.reached_at) return false;
  const Known& known = nics_.at(name);
  uint32_t legs = 0;
  uint32_t traced = 0;
  for (const FlowId id : known.flows) {
    const Scout& scout = flows_.at(id);
    legs += scout.delivered ? 1 : 0;
    traced += scout.delivered && scout.traced[scout.nics[0] == name ? 0 : 1] ? 1 : 0;
  }
  const bool nothing_to_wait_for =
      traced == legs || known.nic.transport() == wire::TRANSPORT_INFINIBAND;
  return traced >= options_.enough_traces ||
         now - *waiting.reached_at >= (nothing_to_wait_for ? kAllHeardAfter : options_.patience);
}

std::vector<std::string> Scouts::review(Time now) {
  std::vector<std::string> ready;
  Peers peers;
  for (auto& entry : waiting_) {
    const std::string& name = entry.first;
    Waiting& waiting = entry.second;
    if (!waiting.ready && is_ready(now, name, waiting)) {
      waiting.ready = true;
      ready.push_back(name);
    }
    if (nics_.at(name).flows.size() == nics_.at(name).answered) {
      waiting.round_ends = now + options_.first_round;
    } else if (now >= waiting.round_ends) {
      retire(name, [&](const Scout& it) { return it.nics[0] == name && !it.delivered; });
      const uint32_t doublings = std::min(++waiting.rounds, kMostRoundDoublings);
      waiting.round_ends =
          now + std::min(options_.first_round * (1 << doublings), options_.last_round);
      fill(now, name, waiting, peers);
      continue;
    }
    if (waiting.rounds == 0 || nics_.at(name).flows.empty()) fill(now, name, waiting, peers);
  }
  return ready;
}

void Scouts::fill(Time now, const std::string& name, const Waiting& waiting, Peers& peers) {
  const Known& own = nics_.at(name);
  const size_t wanted =
      waiting.rounds < options_.eager_rounds ? options_.flows_per_nic : options_.flows_when_alone;
  if (own.flows.size() - own.answered >= wanted) return;
  if (peers.empty()) peers = list_peers();
  const std::string host = host_of(name);
  for (size_t attempt = 0; attempt < 4 * wanted && own.flows.size() - own.answered < wanted;
       ++attempt) {
    const auto& among = peers[kind_of(own.nic, attempt % 2 == 0 ? own.nic.port() : "")];
    const std::string& peer = *among[random_() % among.size()];
    if (host_of(peer) != host && nics_.at(peer).answered < options_.most_answered)
      add(now, name, peer);
  }
}

Scouts::Peers Scouts::list_peers() const {
  Peers peers;
  for (const auto& [peer, known] : nics_) {
    for (const std::string& port : {known.nic.port(), std::string()})
      peers[kind_of(known.nic, port)].push_back(&peer);
  }
  return peers;
}

void Scouts::bridge_islands(Time now,
                            const std::function<uint32_t(const std::string&)>& island_of) {
  if (now - bridged_at_ < options_.bridging_round) return;
  bridged_at_ = now;
  std::map<uint32_t, std::vector<const std::string*>> islands;
  for (const auto& [name, known] : nics_) {
    retire(name, [](const Scout& it) { return it.bridging; });
    if (!waiting_.contains(name)) islands[island_of(name)].push_back(&name);
  }
  if (islands.size() < 2) return;
  Peers peers = list_peers();
  for (const auto& [island, members] : islands) {
    for (uint32_t attempt = 0, added = 0;
         attempt < 4 * options_.flows_per_island && added < options_.flows_per_island; ++attempt) {
      const std::string& name = *members[random_() % members.size()];
      const wire::Nic& own = nics_.at(name).nic;
      const auto& among = peers[kind_of(own, attempt % 2 == 0 ? own.port() : "")];
      const std::string& peer = *among[random_() % among.size()];
      if (island_of(peer) == island || host_of(peer) == host_of(name)) continue;
      add(now, name, peer).bridging = true;
      ++added;
    }
  }
}

Scouts::Scout& Scouts::add(Time now, const std::string& src, const std::string& dst) {
  // Starting from the clock keeps ids fresh after a restart.
  last_id_ = std::max(last_id_ + 1, static_cast<uint64_t>(to_micros(now)));
  const FlowId id{last_id_ | kScoutBit};
  Scout& scout = flows_[id] = {{src, dst}};
  for (const size_t side : {0, 1}) {
    Known& known = nics_.at(scout.nics[side]);
    scout.source_ports[side] = random_port_among(known.nic.source_ports(), random_);
    known.flows.insert(id);
    known.answered += static_cast<uint32_t>(side);
    flows_by_host_[host_of(scout.nics[side])].insert(id);
    touched_.insert(host_of(scout.nics[side]));
  }
  return scout;
}

void Scouts::add_to_plan(const std::string& host, wire::Plan& plan) const {
  const auto flows = flows_by_host_.find(host);
  if (flows == flows_by_host_.end()) return;
  const double sharers =
      static_cast<double>(std::min<size_t>(nics_.size(), options_.nics_per_switch));
  const Duration trace_interval = std::max(
      from_seconds(sharers / options_.trace_packets_per_switch), kShortestScoutTraceInterval);
  plan.set_trace_interval_us(
      std::max(plan.trace_interval_us(), static_cast<uint32_t>(trace_interval.count())));
  for (const FlowId id : flows->second) {
    const Scout& scout = flows_.at(id);
    const size_t side = host_of(scout.nics[0]) == host ? 0 : 1;
    const wire::Nic& own = nics_.at(scout.nics[side]).nic;
    const wire::Nic& peer = nics_.at(scout.nics[1 - side]).nic;
    const auto port = std::find_if(plan.ports().begin(), plan.ports().end(),
                                   [&](const auto& it) { return it.name() == own.port(); });
    if (port == plan.ports().end()) continue;
    wire::Plan::Flow& entry = side == 0 ? *plan.add_probed() : *plan.add_answered();
    entry.set_id(number(id));
    entry.set_scout(true);
    entry.set_port(static_cast<uint32_t>(port - plan.ports().begin()));
    *entry.mutable_peer() = peer.endpoint();
    entry.set_source_port(scout.source_ports[side]);
    entry.set_peer_source_port(scout.source_ports[1 - side]);
    entry.set_interval_us(static_cast<uint32_t>(options_.probe_interval.count()));
    entry.set_max_payload_bytes(std::min(own.max_payload_bytes(), peer.max_payload_bytes()));
  }
}

}  // namespace fabricscope::collector
