#include "analyzer/circuits/traffic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fabricscope::circuits {
namespace {

constexpr double kRoundingOfLinks = 1e-6;

// What one leaf sends to one other pod, and what each spine's circuits can take there.
struct Way {
  uint32_t pod = 0;
  double links = 0;
  const std::vector<double>* room = nullptr;  // by spine
};

// Whatever the other spines cannot take must go through these. So each set of spines gives a bound,
// and the sets tried are those that a hash loads most.
ForcedLoad force_on_leaf(uint32_t spines, const std::vector<Way>& ways) {
  std::vector<double> hashed(spines);
  std::vector<double> elsewhere;  // by way
  for (const Way& it : ways) {
    elsewhere.push_back(std::accumulate(it.room->begin(), it.room->end(), 0.0));
    for (size_t spine = 0; spine < spines; ++spine)
      hashed[spine] += it.links * (*it.room)[spine] / elsewhere.back();
  }
  std::vector<uint32_t> order(spines);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](uint32_t it) { return hashed[it]; });
  ForcedLoad worst;
  for (uint32_t count = 1; count <= spines; ++count) {
    double forced = 0;
    std::vector<uint32_t> pods;
    for (size_t at = 0; at < ways.size(); ++at) {
      elsewhere[at] -= (*ways[at].room)[order[count - 1]];
      if (ways[at].links <= elsewhere[at] + kRoundingOfLinks) continue;
      forced += ways[at].links - elsewhere[at];
      pods.push_back(ways[at].pod);
    }
    if (forced / count <= worst.load + kRoundingOfLinks) continue;
    worst = {.load = forced / count,
             .spines = {order.begin(), order.begin() + count},
             .pods = std::move(pods)};
  }
  std::ranges::sort(worst.spines);
  return worst;
}

}  // namespace

Traffic traffic_of(const Demand& demand) {
  Traffic traffic;
  for (const LeafDemand& it : demand.pairs) traffic[{it.a, it.b}] = it.links;
  return traffic;
}

Demand in_whole_links(const PodShape& shape, const Traffic& traffic) {
  std::vector<double> asked(shape.leaves());
  for (const auto& [leaves, links] : traffic) {
    asked[leaves.first] += links;
    asked[leaves.second] += links;
  }
  Demand demand{shape};
  std::vector<uint32_t> taken(shape.leaves());
  std::vector<std::pair<double, size_t>> claims;
  for (const auto& [leaves, links] : traffic) {
    const auto [a, b] = leaves;
    // A leaf with more NICs than uplinks sends no more than those carry.
    const double share = links * std::min(1.0, shape.uplinks() / std::max(asked[a], asked[b]));
    const auto whole = static_cast<uint32_t>(share + kRoundingOfLinks);
    if (share - whole > kRoundingOfLinks)
      claims.emplace_back(share - whole + (whole == 0 ? 1 : 0), demand.pairs.size());
    demand.pairs.push_back({a, b, whole});
    for (const uint32_t leaf : {a, b}) taken[leaf] += whole;
  }
  std::ranges::stable_sort(claims, std::greater(), &std::pair<double, size_t>::first);
  for (const auto& [claim, at] : claims) {
    LeafDemand& it = demand.pairs[at];
    if (std::max(taken[it.a], taken[it.b]) >= shape.uplinks()) continue;
    ++it.links;
    for (const uint32_t leaf : {it.a, it.b}) ++taken[leaf];
  }
  std::erase_if(demand.pairs, [](const LeafDemand& it) { return it.links == 0; });
  return demand;
}

std::vector<ForcedLoad> forced_loads(const PodShape& shape, const Traffic& traffic,
                                     const Wiring& wiring) {
  std::map<uint32_t, std::map<uint32_t, double>> sent;  // by leaf, and by pod
  Traffic between_pods;
  for (const auto& [leaves, links] : traffic) {
    const auto [a, b] = leaves;
    sent[a][shape.pod_of(b)] += links;
    sent[b][shape.pod_of(a)] += links;
    between_pods[{shape.pod_of(a), shape.pod_of(b)}] += links;
  }
  std::map<std::pair<uint32_t, uint32_t>, std::vector<double>> rooms;
  for (const auto& [pods, links] : between_pods) {
    std::vector<double> room(shape.spines, links);
    for (uint32_t spine = 0; pods.first != pods.second && spine < shape.spines; ++spine)
      room[spine] = circuits_in(wiring, {pods.first, pods.second, spine});
    const double all = std::accumulate(room.begin(), room.end(), 0.0);
    // With no circuit it goes by way of other pods, which any spine may reach.
    for (double& it : room) it = all == 0 ? links : it * std::max(1.0, links / all);
    rooms[pods] = std::move(room);
  }
  std::vector<ForcedLoad> loads;
  for (const auto& [leaf, by_pod] : sent) {
    const uint32_t own = shape.pod_of(leaf);
    std::vector<Way> ways;
    double all = 0;
    for (const auto& [pod, links] : by_pod) {
      ways.push_back({pod, links, &rooms.at({std::min(own, pod), std::max(own, pod)})});
      all += links;
    }
    ForcedLoad& load = loads.emplace_back(force_on_leaf(shape.spines, ways));
    load.leaf = leaf;
    load.even_load = all / shape.spines;
  }
  return loads;
}

}  // namespace fabricscope::circuits
