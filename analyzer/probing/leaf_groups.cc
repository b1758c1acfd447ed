#include "analyzer/probing/leaf_groups.h"

#include <algorithm>

namespace fabricscope::analyzer {

LeafGroups::LeafGroups(const Topology& topology, std::span<const PortId> nics) {
  for (const PortId nic : nics) {
    if (!topology.is_nic(far_end(nic))) ++leaves_[topology.owner(far_end(nic))].nics;
  }
  std::map<std::vector<DeviceId>, size_t> by_neighbours;
  for (auto& [id, leaf] : leaves_) {
    std::vector<DeviceId> neighbours;
    for (const PortId port : topology.device(id).ports) {
      if (topology.is_nic(far_end(port))) continue;
      neighbours.push_back(topology.owner(far_end(port)));
      // No other leaf can stand for one end of a cable between two leaves.
      if (leaves_.contains(neighbours.back())) neighbours.push_back(id);
    }
    std::sort(neighbours.begin(), neighbours.end());
    leaf.group = by_neighbours.try_emplace(std::move(neighbours), groups_.size()).first->second;
    groups_.resize(by_neighbours.size());
    groups_[leaf.group].leaves.push_back(id);
    groups_[leaf.group].nics += leaf.nics;
    groups_[leaf.group].pairs_within_leaves += leaf.nics * leaf.nics;
    nics_ += leaf.nics;
  }
}

// Walks from all the leaves at once towards one of each group. The ways back are the same cables.
std::vector<LinkId> LeafGroups::links(const Routes& routes, size_t& work) const {
  const Topology& topology = routes.topology();
  std::vector<LinkId> links;
  if (leaves_.size() < 2) return links;
  std::vector<bool> taken(topology.link_count() / 2);  // by cable
  std::vector<uint8_t> distances(topology.devices().size());
  for (const Group& group : groups_) {
    // A switch is met once for each of its cables, so it pays to ask for its distance beforehand.
    for (uint32_t id = 0; id < distances.size(); ++id)
      distances[id] = routes.distance(DeviceId{id}, group.leaves.front());
    std::vector<DeviceId> queue;
    std::vector<bool> queued(topology.devices().size());
    const auto visit = [&](DeviceId device) {
      if (!queued[index(device)]) queue.push_back(device);
      queued[index(device)] = true;
    };
    for (const auto& [id, leaf] : leaves_) visit(id);
    for (size_t next = 0; next < queue.size(); ++next) {  // NOLINT(modernize-loop-convert): grows
      const int distance = distances[index(queue[next])];
      for (const PortId port : topology.device(queue[next]).ports) {
        ++work;
        const DeviceId there = topology.owner(far_end(port));
        if (distances[index(there)] + 1 != distance) continue;
        visit(there);
        if (!taken[index(port) / 2]) links.insert(links.end(), {link_from(port), link_into(port)});
        taken[index(port) / 2] = true;
      }
    }
  }
  return links;
}

double LeafGroups::load_on(const Routes& routes, LinkId link) const {
  const DeviceId near = routes.topology().from_device(link);
  const DeviceId far = routes.topology().to_device(link);
  std::vector<std::pair<DeviceId, double>> senders;
  std::vector<std::pair<DeviceId, double>> receivers;
  const auto add = [&](DeviceId leaf, double nics) {
    const int nearer = routes.distance(far, leaf) - routes.distance(near, leaf);
    if (nearer != 0) (nearer > 0 ? senders : receivers).emplace_back(leaf, nics);
  };
  // A leaf at an end of the link stands for itself alone.
  std::map<size_t, double> apart;
  for (const DeviceId end : {near, far}) {
    const auto leaf = leaves_.find(end);
    if (leaf == leaves_.end()) continue;
    add(end, leaf->second.nics);
    apart[leaf->second.group] += leaf->second.nics;
  }
  for (size_t at = 0; at < groups_.size(); ++at) {
    const Group& group = groups_[at];
    const auto other = std::find_if(group.leaves.begin(), group.leaves.end(),
                                    [&](DeviceId it) { return it != near && it != far; });
    if (other != group.leaves.end()) add(*other, group.nics - (apart.contains(at) ? apart[at] : 0));
  }
  double load = 0;
  for (const auto& [from, sending] : senders) {
    for (const auto& [to, receiving] : receivers)
      load += share_between(routes, from, to, link) * sending * receiving / (nics_ - 1);
  }
  return load;
}

double LeafGroups::load_on(const Routes& routes, DeviceId device) const {
  double load = 0;
  for (const Group& from : groups_) {
    if (routes.distance(device, from.leaves.front()) == Routes::kUnreachable) continue;
    for (const Group& to : groups_) {
      const double pairs = from.nics * to.nics - (&from == &to ? from.pairs_within_leaves : 0);
      if (pairs <= 0) continue;
      load += share_between(routes, from.leaves.front(), to.leaves.back(), device) * pairs /
              (nics_ - 1);
    }
  }
  return load;
}

double share_between(const Routes& routes, DeviceId from, DeviceId to, DeviceId device) {
  if (routes.distance(device, from) + routes.distance(device, to) != routes.distance(from, to))
    return 0;
  const double all = routes.ways(from, to).count;
  return whole_if_nearly(routes.ways(device, from).count * routes.ways(device, to).count / all);
}

double share_between(const Routes& routes, DeviceId from, DeviceId to, LinkId link) {
  if (!routes.is_on_the_way(link, from, to)) return 0;
  Path path(from);
  path.add_gap(to, routes.distance(from, to));
  return routes.share(path, link);
}

}  // namespace fabricscope::analyzer
