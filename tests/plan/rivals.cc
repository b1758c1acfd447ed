#include "tests/plan/rivals.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <queue>

namespace fabricscope::testing {
namespace {

template <class Item>
void shuffle_with(std::vector<Item>& items, sim::Dice& dice) {
  for (size_t left = items.size(); left > 1; --left) {
    std::swap(items[left - 1], items[dice.below(left)]);
  }
}

struct LinkLedger {
  LinkLedger(const Topology& fabric, const FabricConditions& conditions)
      : topology(fabric), bytes(fabric.link_count()) {
    for (uint32_t link = 0; link < fabric.link_count(); ++link) {
      seconds_per_byte.push_back(8e-9 / fabric.speed_gbps(PortId{link}).value());
    }
    for (const auto& [link, gbps] : conditions.speeds_gbps) {
      seconds_per_byte[index(link)] = 8e-9 / gbps;
    }
    for (const auto& [link, other] : conditions.other_bytes) bytes[index(link)] = other;
  }

  void add(const Path& path, uint64_t more) {
    path.each_link([&](LinkId link) { bytes[index(link)] += more; });
  }

  // Of the links between switches, falling.
  std::array<double, Path::kMostSteps> loads(const Path& path, uint64_t more) const {
    std::array<double, Path::kMostSteps> seconds{};
    size_t at = 0;
    path.each_link([&](LinkId link) {
      if (topology.is_nic(from_port(link)) || topology.is_nic(to_port(link))) return;
      seconds[at++] =
          static_cast<double>(bytes[index(link)] + more) * seconds_per_byte[index(link)];
    });
    std::ranges::stable_sort(seconds, std::greater());
    return seconds;
  }

  const Topology& topology;
  std::vector<uint64_t> bytes;
  std::vector<double> seconds_per_byte;
};

struct FluidFlow {
  std::vector<size_t> links;
  double bytes_left = 0;
  bool is_ours = true;
  double rate = 0;
};

// Progressive filling: the link with the least to offer each of its flows fixes their rates.
void share_fairly(const LinkLedger& ledger, std::vector<FluidFlow>& flows) {
  struct Share {
    double spare = 0;
    double waiting = 0;
    std::vector<FluidFlow*> flows;
  };
  std::vector<Share> shares(ledger.bytes.size());
  for (FluidFlow& flow : flows) {
    flow.rate = 0;
    for (const size_t link : flow.links) {
      shares[link].spare = 1 / ledger.seconds_per_byte[link];
      ++shares[link].waiting;
      shares[link].flows.push_back(&flow);
    }
  }
  using Offer = std::pair<double, size_t>;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  for (size_t link = 0; link < shares.size(); ++link) {
    if (shares[link].waiting > 0) offers.emplace(shares[link].spare / shares[link].waiting, link);
  }
  while (!offers.empty()) {
    const auto [offered, link] = offers.top();
    offers.pop();
    if (shares[link].waiting == 0) continue;
    const double rate = shares[link].spare / shares[link].waiting;
    if (rate > offered) {
      offers.emplace(rate, link);
      continue;
    }
    for (FluidFlow* flow : shares[link].flows) {
      if (flow->rate > 0) continue;
      flow->rate = rate;
      for (const size_t crossed : flow->links) {
        shares[crossed].spare -= rate;
        --shares[crossed].waiting;
      }
    }
  }
}

}  // namespace

FlowPaths every_path(const Routes& routes, PortId from, PortId to,
                     const FabricConditions& conditions) {
  const Topology& topology = routes.topology();
  const DeviceId last = topology.owner(far_end(to));
  FlowPaths paths{Path(topology.owner(from))};
  paths[0].add_link(link_from(from));
  for (int left = routes.distance(topology.owner(far_end(from)), last); left-- > 0;) {
    for (const Path& path : std::exchange(paths, {})) {
      for (const PortId port : topology.device(path.to(topology)).ports) {
        const DeviceId next = topology.owner(far_end(port));
        if (left == 0 ? next != last : routes.distance(next, last) != left) continue;
        if (std::ranges::count(conditions.down, link_from(port)) > 0) continue;
        paths.emplace_back(path).add_link(link_from(port));
      }
    }
  }
  for (Path& path : paths) path.add_link(link_into(to));
  return paths;
}

JobFlows permutation_flows(const Topology& topology, sim::Dice& dice, uint64_t bytes) {
  const std::vector<PortId>& senders = topology.nics();
  std::vector<PortId> receivers = senders;
  shuffle_with(receivers, dice);
  const auto share_leaf = [&](size_t sender, size_t receiver) {
    return topology.owner(far_end(senders[sender])) == topology.owner(far_end(receivers[receiver]));
  };
  for (size_t at = 0; at < senders.size(); ++at) {
    while (share_leaf(at, at)) {
      const size_t other = dice.below(senders.size());
      if (!share_leaf(other, at)) std::swap(receivers[at], receivers[other]);
    }
  }
  JobFlows flows;
  flows.reserve(senders.size());
  for (size_t at = 0; at < senders.size(); ++at)
    flows.push_back({senders[at], receivers[at], bytes});
  return flows;
}

JobFlows shuffled_ring_flows(const Routes& routes, sim::Dice& dice, uint32_t queue_pairs) {
  CollectiveTraffic ring{.queue_pairs = queue_pairs};
  for (const Device& device : routes.topology().devices()) {
    if (device.is_host) ring.hosts.push_back(device.name);
  }
  shuffle_with(ring.hosts, dice);
  return flows_of(routes, ring).value();
}

FlowPaths ecmp_paths(const Routes& routes, const JobFlows& flows, sim::Dice& dice,
                     const FabricConditions& conditions) {
  FlowPaths paths;
  paths.reserve(flows.size());
  for (const JobFlow& flow : flows) {
    paths.push_back(dice.any_of(every_path(routes, flow.from, flow.to, conditions)));
  }
  return paths;
}

FlowPaths greedy_paths(const Routes& routes, const JobFlows& flows,
                       const FabricConditions& conditions) {
  std::vector<size_t> order(flows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t at) { return flows[at].bytes; });
  LinkLedger ledger(routes.topology(), conditions);
  FlowPaths paths(flows.size());
  for (const size_t at : order) {
    const JobFlow& flow = flows[at];
    const FlowPaths choices = flow.candidates.empty()
                                  ? every_path(routes, flow.from, flow.to, conditions)
                                  : flow.candidates;
    std::array lightest = ledger.loads(choices.front(), flow.bytes);
    paths[at] = choices.front();
    for (const Path& path : choices) {
      if (const std::array loads = ledger.loads(path, flow.bytes); loads < lightest) {
        lightest = loads;
        paths[at] = path;
      }
    }
    ledger.add(paths[at], flow.bytes);
  }
  return paths;
}

double busiest_seconds(const Topology& topology, const JobFlows& flows, const FlowPaths& paths,
                       const FabricConditions& conditions) {
  LinkLedger ledger(topology, conditions);
  for (size_t at = 0; at < flows.size(); ++at) ledger.add(paths[at], flows[at].bytes);
  double seconds = 0;
  for (const Path& path : paths) seconds = std::max(seconds, ledger.loads(path, 0).front());
  return seconds;
}

double finish_seconds(const Topology& topology, const JobFlows& flows, const FlowPaths& paths,
                      const FabricConditions& conditions) {
  const LinkLedger ledger(topology, conditions);
  std::vector<FluidFlow> active(flows.size());
  for (size_t at = 0; at < flows.size(); ++at) {
    active[at].bytes_left = static_cast<double>(flows[at].bytes);
    paths[at].each_link([&](LinkId link) { active[at].links.push_back(index(link)); });
  }
  for (const auto& [link, bytes] : conditions.other_bytes) {
    active.push_back({{index(link)}, static_cast<double>(bytes), false});
  }
  double now = 0;
  while (std::ranges::any_of(active, &FluidFlow::is_ours)) {
    share_fairly(ledger, active);
    double step = std::numeric_limits<double>::infinity();
    for (const FluidFlow& flow : active) step = std::min(step, flow.bytes_left / flow.rate);
    now += step;
    for (FluidFlow& flow : active) flow.bytes_left -= flow.rate * step;
    std::erase_if(active, [](const FluidFlow& flow) { return flow.bytes_left < 1e-3; });
  }
  return now;
}

}  // namespace fabricscope::testing
