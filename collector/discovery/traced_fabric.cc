#include "collector/discovery/traced_fabric.h"

#include <algorithm>
#include <bit>
#include <map>

namespace fabricscope::collector {
namespace {

// A hop can be silent once by the loss of its packets.
constexpr uint32_t kFewestSilences = 2;
// Beside a neighbour that is seen this often, one that is seen once is a trace across a change.
constexpr uint32_t kOften = 16;
// The host bits of a /30.
constexpr int kPointToPointBits = 2;
// Enough for eight parallel cables whose ends are numbered switch by switch.
constexpr size_t kPairedWithin = 16;

// How one switch is reached from another.
struct Arrivals {
  std::vector<std::pair<IpAddress, uint32_t>> ports;  // and how often each
  std::optional<IpAddress> wide;
};
using ArrivalMap = std::map<std::pair<uint32_t, uint32_t>, Arrivals>;  // from, to

void add_arrivals(const TraceGraph& graph, const Aliases& aliases, TraceGraph::Id id,
                  const IpAddress& address, ArrivalMap& arrivals) {
  const uint32_t here = aliases.switch_of[id];
  std::map<uint32_t, uint32_t> counts;
  uint32_t silences = 0;
  for (const TraceGraph::Edge& it : graph.nodes()[id].before) {
    const uint32_t from =
        graph.is_usable(it.from) ? aliases.switch_of[it.from] : Aliases::kNoSwitch;
    if (from != Aliases::kNoSwitch && from != here) counts[from] += it.count;
    if (it.from == TraceGraph::kSilence) silences = it.count;
  }
  if (counts.empty() && silences < kFewestSilences) return;
  if (counts.empty()) counts[TracedFabric::kUnseen] = silences;
  const auto usual =
      std::max_element(counts.begin(), counts.end(),
                       [](const auto& a, const auto& b) { return a.second < b.second; });
  if (!aliases.wide[id]) {
    arrivals[{usual->first, here}].ports.emplace_back(address, usual->second);
    return;
  }
  for (const auto& [from, count] : counts) {
    if (count > 1 || usual->second < kOften) arrivals[{from, here}].wide = address;
  }
}

int differing_bits(const IpAddress& a, const IpAddress& b) {
  for (size_t at = 0; at < a.octets.size(); ++at) {
    const auto difference = static_cast<unsigned>(a.octets[at] ^ b.octets[at]);
    if (difference != 0)
      return static_cast<int>(8 * (a.octets.size() - 1 - at) + std::bit_width(difference));
  }
  return 0;
}

// Pairs of positions in the two lists whose addresses are near in order, the nearest first.
std::vector<std::tuple<int, size_t, size_t>> likely_pairs(const Arrivals& at_a,
                                                          const Arrivals& at_b) {
  std::vector<std::tuple<IpAddress, bool, size_t>> sorted;
  sorted.reserve(at_a.ports.size() + at_b.ports.size());
  for (const bool is_b : {false, true}) {
    const auto& ports = (is_b ? at_b : at_a).ports;
    for (size_t at = 0; at < ports.size(); ++at) sorted.emplace_back(ports[at].first, is_b, at);
  }
  std::sort(sorted.begin(), sorted.end());
  std::vector<std::tuple<int, size_t, size_t>> pairs;
  for (size_t first = 0; first < sorted.size(); ++first) {
    const auto& [address, is_b, at] = sorted[first];
    for (size_t next = first + 1; next < std::min(first + kPairedWithin, sorted.size()); ++next) {
      const auto& [other, other_is_b, other_at] = sorted[next];
      if (is_b != other_is_b)
        pairs.emplace_back(differing_bits(address, other), is_b ? other_at : at,
                           is_b ? at : other_at);
    }
  }
  std::sort(pairs.begin(), pairs.end());
  return pairs;
}

// The two ends of a cable share a subnet, and so are nearer each other than to any other address.
// Until both ends of every cable have answered, only neighbouring addresses are taken for a pair.
void add_trunks(uint32_t a, const Arrivals& at_a, uint32_t b, const Arrivals& at_b,
                std::vector<TracedFabric::Trunk>& trunks) {
  std::vector<bool> paired_a(at_a.ports.size());
  std::vector<bool> paired_b(at_b.ports.size());
  for (const auto& [bits, ours, theirs] : likely_pairs(at_a, at_b)) {
    if (paired_a[ours] || paired_b[theirs] ||
        (bits > kPointToPointBits && paired_a.size() != paired_b.size()))
      continue;
    paired_a[ours] = paired_b[theirs] = true;
    trunks.push_back({{a, at_a.ports[ours].first},
                      {b, at_b.ports[theirs].first},
                      at_a.ports[ours].second + at_b.ports[theirs].second});
  }
  const TracedFabric::End any_of_a{a, at_a.wide, at_a.wide.has_value()};
  const TracedFabric::End any_of_b{b, at_b.wide, at_b.wide.has_value()};
  for (size_t at = 0; at < paired_a.size(); ++at) {
    if (!paired_a[at])
      trunks.push_back({{a, at_a.ports[at].first}, any_of_b, at_a.ports[at].second});
  }
  for (size_t at = 0; at < paired_b.size(); ++at) {
    if (!paired_b[at])
      trunks.push_back({any_of_a, {b, at_b.ports[at].first}, at_b.ports[at].second});
  }
  if (paired_a.empty() && paired_b.empty()) trunks.push_back({any_of_a, any_of_b});
}

}  // namespace

TracedFabric trace_fabric(const TraceGraph& graph, Aliases aliases) {
  const std::vector<TraceGraph::Node>& nodes = graph.nodes();
  TracedFabric fabric;
  ArrivalMap arrivals;
  std::vector<uint32_t> nics_behind(nodes.size());
  for (TraceGraph::Id id = 0; id < nodes.size(); ++id) {
    const TraceGraph::Node& node = nodes[id];
    if (graph.is_usable(node.first_hop)) ++nics_behind[node.first_hop];
    if (node.address && aliases.switch_of[id] != Aliases::kNoSwitch)
      add_arrivals(graph, aliases, id, *node.address, arrivals);
  }
  const Arrivals none;
  for (const auto& [ends, at_to] : arrivals) {
    const auto back = arrivals.find({ends.second, ends.first});
    if (back == arrivals.end() || ends.first < ends.second)
      add_trunks(ends.first, back == arrivals.end() ? none : back->second, ends.second, at_to,
                 fabric.trunks);
  }
  for (TraceGraph::Id id = 0; id < nodes.size(); ++id) {
    if (nodes[id].address || aliases.switch_of[id] == Aliases::kNoSwitch) continue;
    TracedFabric::End leaf{aliases.switch_of[id]};
    if (const TraceGraph::Id hop = nodes[id].first_hop;
        graph.is_usable(hop) && aliases.switch_of[hop] == leaf.at) {
      leaf.address = nodes[hop].address;
      leaf.loose = nics_behind[hop] > 1 || nodes[id].is_bonded() || aliases.wide[hop];
    }
    fabric.drops.push_back(
        {nodes[id].nic, leaf, nodes[id].has_steady_first_hop(), nodes[id].is_bonded()});
  }
  fabric.switches = std::move(aliases.switches);
  return fabric;
}

}  // namespace fabricscope::collector
