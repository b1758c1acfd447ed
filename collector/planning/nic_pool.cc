#include "collector/planning/nic_pool.h"

#include <algorithm>

#include <boost/pending/disjoint_sets.hpp>

#include "common/fabric/source_ports.h"

namespace fabricscope::collector {
namespace {

// A link that so many of the nearest leaves cannot use is not on anybody's shortest path.
constexpr size_t kMostSourceLeaves = 16;
// In a Clos, leaves straight below a link's two ends nearly always use it.
constexpr int kDescentsBeforeSearch = 6;

NicPool::Contact contact_of(const wire::Nic& nic) {
  const wire::Endpoint& endpoint = nic.endpoint();
  return {IpAddress::from_bytes(endpoint.address()).value_or(IpAddress{}),
          endpoint.epoch(),
          endpoint.udp_port(),
          endpoint.queue_pair(),
          endpoint.lid(),
          nic.max_payload_bytes()};
}

PortId any_of(const std::vector<PortId>& nics, Random& random) {
  return nics[random() % nics.size()];
}

}  // namespace

void NicPool::Contact::write(wire::Endpoint& endpoint) const {
  endpoint.mutable_address()->assign(reinterpret_cast<const char*>(address.octets.data()),
                                     address.octets.size());
  endpoint.set_epoch(epoch);
  endpoint.set_udp_port(udp_port);
  endpoint.set_queue_pair(queue_pair);
  endpoint.set_lid(lid);
}

NicPool::NicPool(const Topology& topology, const Routes& routes)
    : topology_(topology),
      routes_(routes),
      tiers_(topology),
      details_(topology),
      contacts_(topology),
      group_(topology.link_count(), kNoGroup),
      by_leaf_(topology.devices().size()) {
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

NicPool::Group NicPool::group_for(PortId nic, const wire::Nic& details) {
  const bool v4 = contact(nic).address.is_v4();
  // A cable between two hosts is an island of its own.
  const uint32_t island = topology_.is_nic(far_end(nic))
                              ? static_cast<uint32_t>(islands_.size()) + number(nic) / 2
                              : islands_[index(leaf(nic))];
  const auto [entry, fresh] = groups_by_kind_.try_emplace({details.transport(), v4, island},
                                                          static_cast<Group>(members_.size()));
  if (fresh) members_.emplace_back();
  return entry->second;
}

bool NicPool::set(PortId nic, const wire::Nic* details, Random& random) {
  if (details == nullptr) {
    if (!has(nic)) return false;
    leave(nic);
    --size_;
    return true;
  }
  Details& kept = details_[nic];
  const Contact contact = contact_of(*details);
  if (has(nic) && contact == contacts_[nic] && details->transport() == kept.transport &&
      details->traffic_class() == kept.traffic_class &&
      details->source_ports().SerializeAsString() == kept.source_ports.SerializeAsString())
    return false;
  if (!has(nic)) ++size_;
  kept = {details->transport(), details->traffic_class(), details->source_ports()};
  contacts_[nic] = contact;
  const Group joined = group_for(nic, *details);
  if (group(nic) == joined) return true;
  if (has(nic)) leave(nic);
  group_[index(nic)] = joined;
  std::vector<PortId>& members = members_[joined];
  members.push_back(nic);
  std::swap(members.back(), members[random() % members.size()]);
  if (!topology_.is_nic(far_end(nic))) by_leaf_[index(leaf(nic))].push_back(nic);
  return true;
}

void NicPool::leave(PortId nic) {
  std::vector<PortId>& members = members_[std::exchange(group_[index(nic)], kNoGroup)];
  *std::find(members.begin(), members.end(), nic) = members.back();
  members.pop_back();
  std::erase(by_leaf_[index(leaf(nic))], nic);
}

// Between two NICs of one host the kernel would deliver a packet without using the fabric.
bool NicPool::can_pair(PortId a, PortId b) const {
  return has(a) && group(a) == group(b) && topology_.owner(a) != topology_.owner(b);
}

std::vector<PortId> NicPool::sample_peers(PortId nic, bool local, size_t count,
                                          Random& random) const {
  const std::vector<PortId>& among = local ? under(leaf(nic)) : members_[group(nic)];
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
  for (uint32_t device = 0; device < by_leaf_.size(); ++device) {
    if (!by_leaf_[device].empty()) leaves.push_back(DeviceId{device});
  }
  std::shuffle(leaves.begin(), leaves.end(), random);
  std::stable_sort(leaves.begin(), leaves.end(), [&](DeviceId a, DeviceId b) {
    return routes_.distance(a, to) < routes_.distance(b, to);
  });
  return leaves;
}

DeviceId NicPool::descend(DeviceId from, Random& random) const {
  while (tiers_.of(from) > 1) {
    const DeviceId next = topology_.owner(far_end(any_of(topology_.device(from).ports, random)));
    if (tiers_.of(next) + 1 == tiers_.of(from)) from = next;
  }
  return from;
}

std::optional<std::pair<PortId, PortId>> NicPool::pair_under(LinkId link, DeviceId source,
                                                             DeviceId destination,
                                                             Random& random) const {
  if (under(source).empty() || !routes_.is_on_the_way(link, source, destination)) {
    return std::nullopt;
  }
  const PortId src = any_of(under(source), random);
  std::vector<PortId> peers = under(destination);
  std::erase_if(peers, [&](PortId peer) { return !can_pair(src, peer); });
  return peers.empty() ? std::nullopt : std::optional(std::pair(src, any_of(peers, random)));
}

std::optional<std::pair<PortId, PortId>> NicPool::pair_across(LinkId link, Random& random) const {
  // Any flow of a NIC crosses both directions of its cable.
  for (const PortId end : {from_port(link), to_port(link)}) {
    if (!topology_.is_nic(end)) continue;
    if (!has(end)) return std::nullopt;
    const auto peers = sample_peers(end, random() % 2 == 0, 1, random);
    return peers.empty() ? std::nullopt : std::optional(std::pair(end, peers.front()));
  }
  for (int attempt = 0; attempt < kDescentsBeforeSearch; ++attempt) {
    const DeviceId source = descend(topology_.from_device(link), random);
    const DeviceId destination = descend(topology_.to_device(link), random);
    if (const auto pair = pair_under(link, source, destination, random)) return pair;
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
      if (const auto pair = pair_under(link, source, destination, random)) return pair;
    }
  }
  return std::nullopt;
}

uint16_t NicPool::random_port(PortId nic, Random& random) const {
  return random_port_among(details_[nic].source_ports, random);
}

uint16_t random_port_among(const wire::SourcePorts& ports, Random& random) {
  if (!ports.pool().empty()) {
    return static_cast<uint16_t>(ports.pool(static_cast<int>(random() % ports.pool_size())));
  }
  return static_cast<uint16_t>(ports.first() + random() % (ports.last() - ports.first() + 1));
}

bool NicPool::can_send_from(PortId nic, uint16_t port) const {
  return allows_source_port(details_[nic].source_ports, port);
}

}  // namespace fabricscope::collector
