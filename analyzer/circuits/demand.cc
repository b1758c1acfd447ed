#include "analyzer/circuits/demand.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <boost/range/iterator_range_core.hpp>

namespace fabricscope::circuits {
namespace {

double to_hundredths(double load) { return std::round(100 * load) / 100; }

auto bundles_between(const Wiring& wiring, uint32_t pod_a, uint32_t pod_b) {
  return boost::make_iterator_range(wiring.lower_bound({pod_a, pod_b, 0}),
                                    wiring.lower_bound({pod_a, pod_b + 1, 0}));
}

}  // namespace

uint32_t circuits_in(const Wiring& wiring, const Bundle& bundle) {
  const auto found = wiring.find(bundle);
  return found == wiring.end() ? 0 : found->second;
}

std::vector<uint32_t> ports_in_use(const PodShape& shape, const Wiring& wiring) {
  std::vector<uint32_t> ports(size_t{shape.pods} * shape.spines);
  for (const auto& [bundle, count] : wiring) {
    for (const size_t pod : {bundle.pod_a, bundle.pod_b})
      ports[pod * shape.spines + bundle.spine] += count;
  }
  return ports;
}

api::HashedLoad hashed_load(const Demand& demand, const Wiring& wiring) {
  const PodShape& shape = demand.shape;
  std::map<std::pair<uint32_t, uint32_t>, std::map<uint32_t, double>> sent;  // by pods, by leaf
  for (const LeafDemand& it : demand.pairs) {
    auto& by_leaf = sent[{shape.pod_of(it.a), shape.pod_of(it.b)}];
    for (const uint32_t leaf : {it.a, it.b}) by_leaf[leaf] += it.links;
  }
  api::HashedLoad load;
  std::vector<double> loads(size_t{shape.leaves()} * shape.spines);
  for (const auto& [pods, by_leaf] : sent) {
    std::vector<double> ways(shape.spines, pods.first == pods.second ? 1 : 0);
    for (const auto& [bundle, count] : bundles_between(wiring, pods.first, pods.second))
      ways[bundle.spine] = count;
    double all_ways = 0;
    for (const double it : ways) all_ways += it;
    double links = 0;
    for (const auto& [leaf, own] : by_leaf) {
      links += own / 2;
      for (size_t spine = 0; all_ways > 0 && spine < ways.size(); ++spine)
        loads[size_t{leaf} * shape.spines + spine] += own * ways[spine] / all_ways;
    }
    if (all_ways == 0) {
      load.set_unserved_links(load.unserved_links() + static_cast<uint32_t>(links));
    } else if (pods.first != pods.second) {
      load.set_worst_circuit_load(
          std::max(load.worst_circuit_load(), to_hundredths(links / all_ways)));
    }
  }
  const auto worst = static_cast<uint32_t>(std::ranges::max_element(loads) - loads.begin());
  load.set_worst_load(to_hundredths(loads[worst]));
  load.set_leaf(worst / shape.spines);
  load.set_spine(worst % shape.spines);
  return load;
}

}  // namespace fabricscope::circuits
