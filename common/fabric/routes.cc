#include "common/fabric/routes.h"

#include <algorithm>
#include <map>

namespace fabricscope {
namespace {

// In a Clos, the way round a missing link goes down one tier and up again.
constexpr uint32_t kLongestDetour = 2;

using PathCounts = std::map<DeviceId, double>;

// A switch normally answers from the port that the packet came in by, which tells parallel cables
// apart. An answer from any other of its addresses still names the switch.
void keep_links_to(const Topology& topology, PortId answered, bool vague,
                   std::vector<LinkId>& links) {
  const bool names_link = !vague && !topology.shares_address(answered) &&
                          std::find(links.begin(), links.end(), link_into(answered)) != links.end();
  std::erase_if(links, [&](LinkId link) {
    return names_link ? link != link_into(answered)
                      : topology.to_device(link) != topology.owner(answered);
  });
}

}  // namespace

double PathSet::share(LinkId link) const {
  for (const LinkShare& entry : links) {
    if (entry.link == link) return entry.share;
  }
  return 0;
}

std::optional<LinkId> PathSet::first_link_outside(const PathSet& earlier) const {
  for (const LinkShare& entry : links) {
    if (!earlier.links.empty() && earlier.share(entry.link) == 0) return entry.link;
  }
  return std::nullopt;
}

const std::vector<uint8_t>& Routes::distances_to(DeviceId target) const {
  auto [entry, fresh] = distances_.try_emplace(target);
  std::vector<uint8_t>& distances = entry->second;
  if (!fresh) return distances;
  distances.assign(topology_->devices().size(), kUnreachable);
  distances[index(target)] = 0;
  std::vector<DeviceId> queue = {target};
  for (size_t next = 0; next < queue.size(); ++next) {
    const DeviceId here = queue[next];
    if (distances[index(here)] + 1 == kUnreachable) break;
    for (const PortId port : topology_->device(here).ports) {
      const DeviceId there = topology_->owner(far_end(port));
      if (topology_->device(there).is_host || distances[index(there)] != kUnreachable) continue;
      distances[index(there)] = static_cast<uint8_t>(distances[index(here)] + 1);
      queue.push_back(there);
    }
  }
  return distances;
}

uint8_t Routes::distance(DeviceId from, DeviceId to) const { return distances_to(to)[index(from)]; }

std::optional<uint32_t> Routes::switches_between(PortId src, PortId dst) const {
  if (far_end(src) == dst) return 0;
  if (src == dst || topology_->is_nic(far_end(src)) || topology_->is_nic(far_end(dst))) {
    return std::nullopt;
  }
  const uint8_t links = distance(topology_->owner(far_end(src)), topology_->owner(far_end(dst)));
  return links == kUnreachable ? std::nullopt : std::optional(links + 1U);
}

bool Routes::is_on_the_way(LinkId link, DeviceId from, DeviceId to) const {
  const int whole = distance(from, to);
  return whole != kUnreachable && distance(topology_->from_device(link), from) + 1 +
                                          distance(topology_->to_device(link), to) ==
                                      whole;
}

PathSet Routes::paths(PortId src, PortId dst, std::span<const TraceHop> hops,
                      uint32_t vague_hops) const {
  const auto shortest = switches_between(src, dst);
  if (!shortest) return {};
  if (*shortest == 0) return {{{link_from(src), 0, 1}}};
  for (uint32_t switches = *shortest; switches <= *shortest + kLongestDetour; ++switches) {
    PathSet found = paths_of(switches, src, dst, hops, vague_hops);
    if (!found.links.empty()) return found;
  }
  return {};
}

// Counts paths forwards from the source and backwards from the destination, hop by hop. The
// product of the two counts at a link is the number of paths through it.
PathSet Routes::paths_of(uint32_t switches, PortId src, PortId dst, std::span<const TraceHop> hops,
                         uint32_t vague_hops) const {
  const Topology& topology = *topology_;
  const std::vector<uint8_t>& remaining = distances_to(topology.owner(far_end(dst)));

  // into[n] holds the links into the path's nth switch, and before[n] the ways to their near ends.
  std::vector<std::vector<LinkId>> into(switches);
  std::vector<PathCounts> before(switches + 1);
  before[0][topology.owner(src)] = 1;
  into[0] = {link_from(src)};
  for (uint32_t hop = 0; hop < switches; ++hop) {
    if (hop > 0) {
      for (const auto& [device, count] : before[hop]) {
        for (const PortId port : topology.device(device).ports) {
          const uint8_t left = remaining[index(topology.owner(far_end(port)))];
          if (left != kUnreachable && left < switches - hop) into[hop].push_back(link_from(port));
        }
      }
    }
    if (hop < hops.size() && hops[hop]) {
      keep_links_to(topology, *hops[hop], is_vague(vague_hops, hop), into[hop]);
    }
    for (const LinkId link : into[hop]) {
      before[hop + 1][topology.to_device(link)] += before[hop][topology.from_device(link)];
    }
  }
  const double total = before[switches][topology.owner(far_end(dst))];
  if (total == 0) return {};

  PathSet set{{{link_into(dst), switches, 1}}};
  PathCounts after = {{topology.owner(far_end(dst)), 1}};
  for (uint32_t hop = switches; hop-- > 0;) {
    PathCounts earlier;
    for (const LinkId link : into[hop]) {
      const double onward = after[topology.to_device(link)];
      if (onward == 0) continue;
      earlier[topology.from_device(link)] += onward;
      set.links.push_back({link, hop, before[hop][topology.from_device(link)] * onward / total});
    }
    after = std::move(earlier);
  }
  std::reverse(set.links.begin(), set.links.end());
  return set;
}

}  // namespace fabricscope
