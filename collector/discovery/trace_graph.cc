#include "collector/discovery/trace_graph.h"

#include <algorithm>

namespace fabricscope::collector {
namespace {

// A switch that answers from one address for all its ports has an edge for each neighbour.
constexpr size_t kMostEdges = 1024;
constexpr size_t kMostNarrowEdges = 12;
// A narrow node's counts are halved at this total, so that it follows a cable that is moved.
constexpr uint32_t kNarrowMemory = 32;
constexpr uint32_t kHighestCount = 1000;
// A NIC has moved once so many traces in a row begin elsewhere, and as many again for each time
// that its first hop has come back, up to the next.
constexpr int kFirstHopsToMove = 3;
constexpr int kMostReturns = 8;
constexpr int kReturnsOfABond = 3;
// A bond's traces do that by chance once in 128.
constexpr int kSteadyRun = 8;
// Twice the ports of the largest fabric. Beyond that somebody is making addresses up.
constexpr size_t kMostNodes = 4 << 20;

// Any switch may have a link-local address, and 192.0.0.8 is that of a switch with none (RFC 7600).
bool names_a_switch(const std::optional<IpAddress>& address) {
  static const std::optional<IpAddress> kDummy = IpAddress::parse("192.0.0.8");
  return address && !address->is_link_local() && address != kDummy && *address != IpAddress();
}

uint8_t at_most(int limit, uint32_t value) {
  return static_cast<uint8_t>(std::min<uint32_t>(limit, value));
}

}  // namespace

bool TraceGraph::Node::is_bonded() const { return first_hop_returns >= kReturnsOfABond; }

bool TraceGraph::Node::has_steady_first_hop() const { return first_hop_run >= kSteadyRun; }

TraceGraph::TraceGraph(const stored::Sightings& sightings) {
  const auto exists = [&](int64_t id) { return id >= 0 && id < sightings.nodes_size(); };
  for (const stored::Sightings::Node& kept : sightings.nodes()) {
    const auto id = static_cast<Id>(nodes_.size());
    Node& node = nodes_.emplace_back(
        Node{.address = IpAddress::from_bytes(kept.address()),
             .nic = kept.nic(),
             .seen = kept.seen_s(),
             .first_hop_run = at_most(kSteadyRun, kept.first_hop_run()),
             .first_hop_returns = at_most(kMostReturns, kept.first_hop_returns()),
             .anycast = kept.anycast(),
             .narrow = !kept.nic().empty(),
             .switch_name = kept.switch_name()});
    if (kept.has_first_hop() && exists(kept.first_hop())) node.first_hop = kept.first_hop();
    const int edges =
        std::min({kept.before_size(), kept.before_counts_size(), kept.before_seen_s_size()});
    for (int at = 0; at < edges; ++at) {
      node.before.push_back({exists(kept.before(at)) ? static_cast<Id>(kept.before(at)) : kSilence,
                             kept.before_counts(at), kept.before_seen_s(at)});
    }
    if (node.address) {
      by_address_.emplace(*node.address, id);
    } else {
      by_nic_.emplace(node.nic, id);
    }
  }
}

void TraceGraph::save(Stamp oldest, stored::Sightings& sightings) const {
  std::vector<Id> positions(nodes_.size(), kSilence);
  for (Id id = 0, next = 0; id < nodes_.size(); ++id) {
    if (nodes_[id].seen >= oldest) positions[id] = next++;
  }
  for (const Node& node : nodes_) {
    if (node.seen < oldest) continue;
    stored::Sightings::Node& kept = *sightings.add_nodes();
    if (node.address) kept.set_address(node.address->bytes());
    kept.set_nic(node.nic);
    kept.set_seen_s(node.seen);
    kept.set_first_hop_run(node.first_hop_run);
    kept.set_first_hop_returns(node.first_hop_returns);
    kept.set_anycast(node.anycast);
    kept.set_switch_name(node.switch_name);
    if (node.first_hop != kSilence && positions[node.first_hop] != kSilence)
      kept.set_first_hop(positions[node.first_hop]);
    for (const Edge& edge : node.before) {
      if (edge.seen < oldest || (edge.from != kSilence && positions[edge.from] == kSilence))
        continue;
      kept.add_before(edge.from == kSilence ? -1 : static_cast<int32_t>(positions[edge.from]));
      kept.add_before_counts(edge.count);
      kept.add_before_seen_s(edge.seen);
    }
  }
}

std::optional<TraceGraph::Id> TraceGraph::find(const IpAddress& address) const {
  const auto found = by_address_.find(address);
  return found == by_address_.end() ? std::nullopt : std::optional(found->second);
}

TraceGraph::Id TraceGraph::add_nic(Stamp now, const std::string& name) {
  const auto [entry, fresh] = by_nic_.try_emplace(name, static_cast<Id>(nodes_.size()));
  if (fresh) nodes_.push_back({.nic = name, .narrow = true});
  nodes_[entry->second].seen = now;
  return entry->second;
}

TraceGraph::Id TraceGraph::add_address(Stamp now, const IpAddress& address) {
  const auto [entry, fresh] = by_address_.try_emplace(address, static_cast<Id>(nodes_.size()));
  if (fresh) nodes_.push_back({.address = address});
  nodes_[entry->second].seen = now;
  return entry->second;
}

bool TraceGraph::set_first_hop(Id nic, Id hop) {
  Node& node = nodes_[nic];
  if (node.first_hop == hop) {
    if (std::exchange(node.other_first_hops, 0) > 0) {
      node.first_hop_returns = at_most(kMostReturns, node.first_hop_returns + 1);
      if (!node.has_steady_first_hop()) node.first_hop_run = 0;
    }
    const bool was_steady = node.has_steady_first_hop();
    node.first_hop_run = at_most(kSteadyRun, node.first_hop_run + 1);
    return node.has_steady_first_hop() && !was_steady;
  }
  if (node.first_hop != kSilence) {
    if (++node.other_first_hops < kFirstHopsToMove * (1 + node.first_hop_returns)) return false;
    node.before.clear();
    // Its traces may have made its old gateway look like every leaf's.
    nodes_[node.first_hop].anycast = false;
    nodes_[node.first_hop].anycast_witness = kSilence;
  }
  node.first_hop = hop;
  node.first_hop_run = 1;
  node.other_first_hops = 0;
  return true;
}

// One NIC that has it for its gateway and is several switches away may just have been moved.
void TraceGraph::suspect_anycast(Id hop, Id witness) {
  const Id earlier = std::exchange(nodes_[hop].anycast_witness, witness);
  nodes_[hop].anycast |= earlier != kSilence && earlier != witness;
}

void TraceGraph::add_edge(Stamp now, Id from, Id to) {
  if (from == to) return;
  Node& node = nodes_[to];
  std::vector<Edge>& edges = node.before;
  // They are kept in the order in which they were last seen.
  const auto known =
      std::find_if(edges.begin(), edges.end(), [&](const Edge& it) { return it.from == from; });
  const uint32_t count = known == edges.end() ? 1 : std::min(known->count + 1, kHighestCount);
  if (known != edges.end()) edges.erase(known);
  const size_t room = node.narrow ? kMostNarrowEdges : kMostEdges;
  if (edges.size() >= room) {
    edges.erase(edges.begin(), edges.end() - static_cast<ptrdiff_t>(room - 1));
    if (edges.capacity() > 2 * room) edges.shrink_to_fit();
  }
  uint32_t total = count;
  for (const Edge& it : edges) total += it.count;
  const bool fading = node.narrow && total > kNarrowMemory;
  if (fading) {
    for (Edge& it : edges) it.count /= 2;
    std::erase_if(edges, [](const Edge& it) { return it.count == 0; });
  }
  edges.push_back({from, fading ? (count + 1) / 2 : count, now});
}

bool TraceGraph::add(Stamp now, const std::string& src, const std::string& dst,
                     std::span<const std::optional<IpAddress>> hops, bool whole) {
  if (nodes_.size() >= kMostNodes || std::none_of(hops.begin(), hops.end(), names_a_switch))
    return false;
  const Id from = add_nic(now, src);
  const Id to = add_nic(now, dst);
  const size_t known = nodes_.size();
  bool moved = false;
  Id previous = kSilence;
  for (size_t hop = 0; hop < hops.size(); ++hop) {
    const auto& address = hops[hop];
    const Id here = address && names_a_switch(address) ? add_address(now, *address) : kSilence;
    if (here != kSilence && hop > 0) add_edge(now, previous, here);
    previous = here;
    if (here == kSilence || hop > 0) continue;
    moved = set_first_hop(from, here);
    if (whole && hops.size() > 1 && nodes_[to].first_hop == here) suspect_anycast(here, to);
    if (nodes_[here].anycast) previous = from;
  }
  if (whole && previous != kSilence) add_edge(now, previous, to);
  return moved || nodes_.size() > known;
}

}  // namespace fabricscope::collector
