#include "analyzer/job_paths/footprint.h"

#include <algorithm>
#include <cmath>

namespace fabricscope::analyzer {
namespace {

// A job with more pairs of switches than this is taken to send between any two of its NICs.
constexpr size_t kMostGapsKept = 256;
// Assumed where queue pairs do not tell: a ring and a tree, each with data one way and
// acknowledgements the other.
constexpr double kConnectionsPerNic = 4;
constexpr double kShortOfCertain = 0.95;
// Where an InfiniBand path is not known, routing is most often adaptive and takes every way. It
// cannot be traced to make sure, so this is enough to list a job, and too little to blame alone.
constexpr double kMayBeAdaptive = 0.1;

}  // namespace

Footprint::Footprint(const Routes& routes, const JobConnections& connections,
                     const TracedConnections& traced, bool sprayed)
    : devices_(connections.hosts), least_chance_(connections.infiniband > 0 ? kMayBeAdaptive : 0) {
  if (sprayed) least_chance_ = kShortOfCertain;
  const Topology& topology = routes.topology();
  for (const PortId nic : connections.nics)
    certain_.insert(certain_.end(), {link_from(nic), link_into(nic)});
  for (const auto& [connection, paths] : traced) {
    for (const Path& path : paths) add(topology, path);
  }
  for (const JobConnection& it : connections.matched) {
    if (gaps_.size() > kMostGapsKept) break;
    if (traced.contains(it)) continue;
    add(topology, routes.path(it.src, it.dst));
    add(topology, routes.path(it.dst, it.src));
  }
  const bool too_many = gaps_.size() > kMostGapsKept;
  if (too_many) gaps_.clear();
  loose_ = LeafGroups(topology, too_many ? connections.nics : connections.loose);
  sort_distinct(certain_);
  for (const LinkId link : certain_) devices_.push_back(topology.to_device(link));
  sort_distinct(devices_);
}

void Footprint::add(const Topology& topology, const Path& path) {
  path.each_step(
      topology, [&](LinkId link) { certain_.push_back(link); },
      [&](DeviceId from, DeviceId to) {
        ++gaps_[{from, to}];
      });
}

template <class LinkOrSwitch>
double Footprint::chance_between(const Routes& routes, LinkOrSwitch place) const {
  double missed = std::exp(-kConnectionsPerNic * loose_.load_on(routes, place));
  for (const auto& [ends, connections] : gaps_) {
    const double share = share_between(routes, ends.first, ends.second, place);
    if (share == 1) return 1;
    if (share > 0) missed *= std::pow(1 - share, connections);
  }
  return missed < 1 ? std::clamp(1 - missed, least_chance_, kShortOfCertain) : 0;
}

double Footprint::chance_of(const Routes& routes, const Component& component) const {
  const Topology& topology = routes.topology();
  if (component.is_device()) {
    const DeviceId device{component.id};
    if (std::binary_search(devices_.begin(), devices_.end(), device)) return 1;
    return topology.device(device).is_host ? 0 : chance_between(routes, device);
  }
  double chance = 0;
  for (const LinkId link : component.directions()) {
    if (std::binary_search(certain_.begin(), certain_.end(), link)) return 1;
    if (!topology.is_nic(from_port(link)) && !topology.is_nic(to_port(link)))
      chance = std::max(chance, chance_between(routes, link));
  }
  return chance;
}

std::vector<LinkId> Footprint::links(const Routes& routes, size_t& work) const {
  std::vector<bool> taken(routes.topology().link_count());
  std::vector<LinkId> links;
  const auto take = [&](LinkId link) {
    ++work;
    if (!taken[index(link)]) links.push_back(link);
    taken[index(link)] = true;
  };
  for (const LinkId link : certain_) take(link);
  for (const LinkId link : loose_.links(routes, work)) take(link);
  for (const auto& [ends, connections] : gaps_) {
    Path gap(ends.first);
    gap.add_gap(ends.second, routes.distance(ends.first, ends.second));
    for (const LinkShare& it : routes.expand(gap).links) take(it.link);
  }
  // Sorting hundreds of thousands takes longer than reading them off.
  if (links.size() < taken.size() / 16) {
    std::sort(links.begin(), links.end());
    return links;
  }
  links.clear();
  for (uint32_t id = 0; id < taken.size(); ++id) {
    if (taken[id]) links.push_back(LinkId{id});
  }
  return links;
}

}  // namespace fabricscope::analyzer
