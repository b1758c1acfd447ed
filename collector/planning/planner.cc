#include "collector/planning/planner.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::collector {
namespace {

// The least loaded of this many random peers is nearly as good as the least loaded of all.
constexpr size_t kPeersCompared = 16;
// New flows wait while more than this share of the flows still wait for their traces.
constexpr double kTraceBacklog = 0.1;

}  // namespace

Planner::Planner(const Topology& topology, const Routes& routes, uint32_t flows_per_nic,
                 uint64_t seed, PlannerOptions options)
    : topology_(topology),
      routes_(routes),
      flows_per_nic_(flows_per_nic),
      options_(options),
      random_(seed),
      pool_(topology, routes),
      cover_(topology.link_count()),
      loads_(topology.link_count()),
      proposals_(topology.link_count()) {}

void Planner::set_nics(ActiveNics nics) {
  // A new NIC may open a way to links that were given up on.
  const auto is_new = [&](const auto& nic) { return !pool_.nics().contains(nic.first); };
  if (std::any_of(nics.begin(), nics.end(), is_new)) proposals_.assign(proposals_.size(), {});
  pool_.reset(std::move(nics), random_);
  const auto can_send = [&](const Leg& leg) {
    return pool_.can_send_from(leg.from, leg.source_port);
  };
  for (auto next = flows_.begin(); next != flows_.end();) {
    const Flow& flow = (next++)->second.flow;
    if (!pool_.can_pair(flow.src(), flow.dst()) ||
        !std::all_of(flow.legs.begin(), flow.legs.end(), can_send)) {
      retire(flow.id);
    }
  }
  changed_ = true;
}

void Planner::adopt(Time now, Flow flow) {
  const FlowId id = flow.id;
  if (flows_.contains(id)) return;
  last_id_ = std::max(last_id_, number(id));
  loads_[index(flow.src())].probed.insert(id);
  loads_[index(flow.dst())].answered.insert(id);
  cover_.add(flow);
  flows_.emplace(id, Planned{std::move(flow), now});
  changed_ = true;
}

void Planner::retire(FlowId id) {
  const auto found = flows_.find(id);
  if (found == flows_.end()) return;
  const Flow& flow = found->second.flow;
  loads_[index(flow.src())].probed.erase(id);
  loads_[index(flow.dst())].answered.erase(id);
  cover_.remove(flow);
  flows_.erase(found);
  changed_ = true;
}

void Planner::set_path(const wire::PathRecord& path) {
  const auto found = flows_.find(FlowId{path.flow()});
  if (found == flows_.end()) return;
  Flow& flow = found->second.flow;
  cover_.remove(flow);
  flow.apply(path, topology_, routes_);
  cover_.add(flow);
}

void Planner::on_loss(Time now, FlowId id) {
  if (const auto found = flows_.find(id); found != flows_.end()) found->second.lossy_at = now;
}

void Planner::ask_for_trace(FlowId id, Direction direction) {
  ++flows_.at(id).trace_serials[index(direction)];
  changed_ = true;
}

void Planner::retire_flows_of(DeviceId host) {
  for (const PortId nic : topology_.device(host).ports) {
    while (!flows_from(nic).empty()) retire(*flows_from(nic).begin());
    while (!flows_to(nic).empty()) retire(*flows_to(nic).begin());
  }
}

const Flow* Planner::find(FlowId id) const {
  const auto found = flows_.find(id);
  return found == flows_.end() ? nullptr : &found->second.flow;
}

void Planner::replan(Time now) {
  trim(now);
  if (traces_are_in(now)) {
    top_up(now);
    rotate(now);
  }
  rebalance(now);
  fill(now);
}

bool Planner::is_settled(Time now, const Planned& planned) const {
  const auto done = [&](const Leg& leg) {
    return leg.traced_at || leg.source_port == 0 || far_end(leg.from) == leg.to;
  };
  return now - planned.added_at >= options_.trace_patience ||
         std::all_of(planned.flow.legs.begin(), planned.flow.legs.end(), done);
}

bool Planner::is_spare(Time now, const Planned& planned) const {
  return now - planned.lossy_at >= options_.keep_lossy_for &&
         now - planned.bursted_at >= options_.keep_bursted_for &&
         !cover_.needs(planned.flow, options_.legs_per_link);
}

bool Planner::traces_are_in(Time now) const {
  const auto waiting = std::count_if(flows_.begin(), flows_.end(),
                                     [&](const auto& it) { return !is_settled(now, it.second); });
  return !flows_.empty() &&
         static_cast<double>(waiting) <= kTraceBacklog * static_cast<double>(flows_.size());
}

// Takes back the proposals whose traces did not help, newest first.
void Planner::trim(Time now) {
  for (const auto& [nic, details] : pool_.nics()) {
    if (flows_from(nic).size() <= flows_per_nic_) continue;
    std::vector<FlowId> settled(flows_from(nic).rbegin(), flows_from(nic).rend());
    std::erase_if(settled, [&](FlowId id) { return !is_settled(now, flows_.at(id)); });
    size_t count = settled.size();
    for (const FlowId id : settled) {
      if (count <= flows_per_nic_ || !is_spare(now, flows_.at(id))) continue;
      retire(id);
      --count;
    }
  }
}

void Planner::rotate(Time now) {
  if (!rotated_at_) rotated_at_ = now;
  if (now - *rotated_at_ < options_.rotation_interval) return;
  rotated_at_ = now;
  // Each NIC gives up its own oldest flows, so that none loses many at once.
  for (const auto& [nic, details] : pool_.nics()) {
    const std::vector<FlowId> oldest_first(flows_from(nic).begin(), flows_from(nic).end());
    const double share = options_.rotation_share * static_cast<double>(oldest_first.size());
    auto quota = static_cast<size_t>(share + std::uniform_real_distribution()(random_));
    for (const FlowId id : oldest_first) {
      if (quota == 0 || !is_spare(now, flows_.at(id))) continue;
      retire(id);
      --quota;
    }
  }
}

// The first agents to start have only each other to probe. Later ones take over their share.
void Planner::rebalance(Time now) {
  for (const auto& [nic, details] : pool_.nics()) {
    if (flows_to(nic).size() <= flows_per_nic_) continue;
    for (const FlowId id : std::vector<FlowId>(flows_to(nic).rbegin(), flows_to(nic).rend())) {
      if (flows_to(nic).size() <= flows_per_nic_) break;
      if (!is_spare(now, flows_.at(id))) continue;
      const PortId src = flows_.at(id).flow.src();
      const auto peer = choose_peer(src);
      if (!peer || flows_to(*peer).size() >= flows_per_nic_) continue;
      retire(id);
      propose(now, src, *peer);
    }
  }
}

// One flow for each NIC in turn, so that the last is not left with the worst choice of peers.
void Planner::fill(Time now) {
  for (uint32_t round = 0; round < flows_per_nic_; ++round) {
    for (const auto& [nic, details] : pool_.nics()) {
      if (flows_from(nic).size() > round) continue;
      if (const auto peer = choose_peer(nic)) propose(now, nic, *peer);
    }
  }
}

void Planner::top_up(Time now) {
  const size_t most = size_t{flows_per_nic_} * options_.most_flows_factor;
  for (uint32_t id = 0; id < topology_.link_count(); ++id) {
    const LinkId link{id};
    Proposals& proposals = proposals_[id];
    if (cover_.legs(link) >= options_.legs_per_link && !cover_.has_twin(link)) {
      proposals = {};
      continue;
    }
    if (now < proposals.next) continue;
    const int slow =
        std::clamp(static_cast<int>(++proposals.count - options_.quick_proposals), 0, 16);
    proposals.next =
        now + std::min(options_.first_proposal_gap * (1 << slow), options_.last_proposal_gap);

    const auto pair = pool_.pair_across(link, random_);
    if (!pair) continue;
    // Either end can do the probing, since answers cross the link as well as probes do.
    auto [src, dst] = *pair;
    if (flows_from(src).size() > flows_from(dst).size()) std::swap(src, dst);
    // Without a source port there is no trace, and so no telling whether a proposal helped.
    const bool traceable = !pool_.can_send_from(pair->first, 0);
    if (traceable && flows_from(src).size() < most && flows_to(dst).size() < most) {
      propose(now, src, dst);
    }
  }
}

std::optional<PortId> Planner::choose_peer(PortId src) {
  std::map<PortId, uint32_t> flows_with;
  uint32_t local = 0;
  for (const FlowId id : flows_from(src)) {
    const PortId dst = flows_.at(id).flow.dst();
    ++flows_with[dst];
    if (pool_.leaf(dst) == pool_.leaf(src)) ++local;
  }
  const bool want_local = (local + 1) * options_.local_one_in <= flows_from(src).size() + 1;
  std::vector<PortId> peers;
  if (want_local) peers = pool_.sample_peers(src, true, kPeersCompared, random_);
  if (peers.empty()) peers = pool_.sample_peers(src, false, kPeersCompared, random_);
  const auto cost = [&](PortId peer) {
    const size_t load = flows_to(peer).size();
    return std::tuple(load >= flows_per_nic_, flows_with[peer], load);
  };
  const auto best = std::min_element(peers.begin(), peers.end(),
                                     [&](PortId a, PortId b) { return cost(a) < cost(b); });
  return best == peers.end() ? std::nullopt : std::optional(*best);
}

void Planner::propose(Time now, PortId src, PortId dst) {
  // Starting from the clock keeps ids fresh even for a collector that has lost its store.
  const FlowId id{std::max(last_id_ + 1, static_cast<uint64_t>(to_micros(now)))};
  const uint16_t forward_port = pool_.random_port(src, random_);
  adopt(now, Flow::between(id, src, dst, forward_port, pool_.random_port(dst, random_)));
}

}  // namespace fabricscope::collector
