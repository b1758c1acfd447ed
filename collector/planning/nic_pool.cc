#include "collector/planning/nic_pool.h"

#include <algorithm>

#include <boost/pending/disjoint_sets.hpp>

namespace fabricscope::collector {
namespace {

// A link that so many of the nearest leaves cannot use is not on anybody's shortest path.
constexpr size_t kMostSourceLeaves = 16;

PortId any_of(const std::vector<PortId>& nics, Random& random) {
  return nics[random() % nics.size()];
}

}  // namespace

NicPool::NicPool(const Topology& topology, const Routes& routes)
    : topology_(topology), routes_(routes) {
  const size_t devices = topology.devices().size();
  boost::disjoint_sets_with_storage<> joined(devices);
  for (uint32_t port = 0; port < topology.link_count(); port += 2) {
    const LinkId link{port};
    if (topology.is_nic(from_port(link)) || topology.is_nic(to_port(link))) continue;
    joined.union_set(index(topology.from_device(link)), index(topology.to_device(link)));
  }
  for (size_t device = 0; device < devices; ++device) {
    islands_.push_back(static_cast<uint32_t>(joined.find_set(device)));
  }
}

NicPool::Group NicPool::group_of(PortId nic) const {
  const wire::Nic& details = nics_.at(nic);
  const bool v4 = IpAddress::from_bytes(details.endpoint().address()).value_or(IpAddress{}).is_v4();
  // A cable between two hosts is an island of its own.
  const uint32_t island = topology_.is_nic(far_end(nic))
                              ? static_cast<uint32_t>(islands_.size()) + number(nic) / 2
                              : islands_[index(leaf(nic))];
  return {details.transport(), v4, island};
}

void NicPool::reset(ActiveNics nics, Random& random) {
  nics_ = std::move(nics);
  groups_.clear();
  by_leaf_.clear();
  for (const auto& [nic, details] : nics_) {
    groups_[group_of(nic)].push_back(nic);
    if (!topology_.is_nic(far_end(nic))) by_leaf_[leaf(nic)].push_back(nic);
  }
  for (auto& [group, members] : groups_) std::shuffle(members.begin(), members.end(), random);
}

const std::vector<PortId>& NicPool::under(DeviceId leaf) const {
  static const std::vector<PortId> kNone;
  const auto found = by_leaf_.find(leaf);
  return found == by_leaf_.end() ? kNone : found->second;
}

// Between two NICs of one host the kernel would deliver a packet without using the fabric.
bool NicPool::can_pair(PortId a, PortId b) const {
  return nics_.contains(a) && nics_.contains(b) && topology_.owner(a) != topology_.owner(b) &&
         group_of(a) == group_of(b);
}

std::vector<PortId> NicPool::sample_peers(PortId nic, bool local, size_t count,
                                          Random& random) const {
  const std::vector<PortId>& among = local ? under(leaf(nic)) : groups_.at(group_of(nic));
  std::vector<PortId> peers;
  const size_t start = random() % std::max<size_t>(among.size(), 1);
  for (size_t step = 0; step < among.size() && peers.size() < count; ++step) {
    const PortId peer = among[(start + step) % among.size()];
    if (can_pair(nic, peer)) peers.push_back(peer);
  }
  return peers;
}

std::vector<DeviceId> NicPool::leaves_nearest_first(DeviceId to, Random& random) const {
  std::vector<DeviceId> leaves;
  leaves.reserve(by_leaf_.size());
  for (const auto& [leaf, nics] : by_leaf_) leaves.push_back(leaf);
  std::shuffle(leaves.begin(), leaves.end(), random);
  std::stable_sort(leaves.begin(), leaves.end(), [&](DeviceId a, DeviceId b) {
    return routes_.distance(to, a) < routes_.distance(to, b);
  });
  return leaves;
}

std::optional<std::pair<PortId, PortId>> NicPool::pair_across(LinkId link, Random& random) const {
  // Any flow of a NIC crosses both directions of its cable.
  for (const PortId end : {from_port(link), to_port(link)}) {
    if (!topology_.is_nic(end)) continue;
    if (!nics_.contains(end)) return std::nullopt;
    const auto peers = sample_peers(end, random() % 2 == 0, 1, random);
    return peers.empty() ? std::nullopt : std::optional(std::pair(end, peers.front()));
  }
  auto sources = leaves_nearest_first(topology_.from_device(link), random);
  std::erase_if(sources, [&](DeviceId source) {
    return routes_.distance(topology_.to_device(link), source) <=
           routes_.distance(topology_.from_device(link), source);
  });
  sources.resize(std::min(sources.size(), kMostSourceLeaves));
  const auto destinations = leaves_nearest_first(topology_.to_device(link), random);
  for (const DeviceId source : sources) {
    for (const DeviceId destination : destinations) {
      if (!routes_.is_on_the_way(link, source, destination)) continue;
      const PortId src = any_of(under(source), random);
      std::vector<PortId> peers = under(destination);
      std::erase_if(peers, [&](PortId peer) { return !can_pair(src, peer); });
      if (!peers.empty()) return std::pair(src, any_of(peers, random));
    }
  }
  return std::nullopt;
}

uint16_t NicPool::random_port(PortId nic, Random& random) const {
  const wire::SourcePorts& ports = nics_.at(nic).source_ports();
  if (!ports.pool().empty()) {
    return static_cast<uint16_t>(ports.pool(static_cast<int>(random() % ports.pool_size())));
  }
  return static_cast<uint16_t>(ports.first() + random() % (ports.last() - ports.first() + 1));
}

bool NicPool::can_send_from(PortId nic, uint16_t port) const {
  const wire::SourcePorts& ports = nics_.at(nic).source_ports();
  if (ports.pool().empty()) return port >= ports.first() && port <= ports.last();
  return std::find(ports.pool().begin(), ports.pool().end(), port) != ports.pool().end();
}

}  // namespace fabricscope::collector
