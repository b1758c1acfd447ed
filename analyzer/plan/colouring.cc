#include "analyzer/plan/colouring.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "analyzer/plan/cuts.h"
#include "analyzer/plan/even_colouring.h"

namespace fabricscope {
namespace {

// The links between one tier and the next, in an order that switches of a kind share: the Nth
// uplink of one leads to the same plane as the Nth downlink of another comes from.
struct TierLinks {
  std::vector<std::vector<LinkId>> links;  // by device
  std::vector<uint32_t> kinds;             // by device; 0 for one with no such links
};

using KindsByPlanes = std::map<std::vector<uint32_t>, uint32_t>;

TierLinks tier_links(const Topology& topology, const Tiers& tiers, uint32_t tier, bool upward,
                     const LinkLoads* loads, KindsByPlanes& kinds) {
  const std::vector<uint32_t> planes = islands_of(topology, tiers, tier + 1, tiers.top());
  TierLinks all{std::vector<std::vector<LinkId>>(planes.size()),
                std::vector<uint32_t>(planes.size())};
  for (uint32_t device = 0; device < planes.size(); ++device) {
    if (tiers.of(DeviceId{device}) != tier) continue;
    std::vector<std::tuple<uint32_t, DeviceId, LinkId>> found;
    for (const PortId port : topology.device(DeviceId{device}).ports) {
      const DeviceId above = topology.owner(far_end(port));
      const LinkId link = upward ? link_from(port) : link_into(port);
      if (tiers.of(above) <= tier || (loads != nullptr && !loads->is_open(link))) continue;
      found.emplace_back(planes[index(above)], above, link);
    }
    if (found.empty()) continue;
    std::ranges::sort(found);
    std::vector<uint32_t> kind;
    for (const auto& [plane, above, link] : found) {
      kind.push_back(plane);
      all.links[device].push_back(link);
    }
    all.kinds[device] = kinds.try_emplace(std::move(kind), kinds.size() + 1).first->second;
  }
  return all;
}

// The part of a crossing's way that is still to be found.
struct OpenStretch {
  size_t crossing = 0;
  DeviceId from{};
  DeviceId to{};
};

}  // namespace

std::vector<Way> colour_ways(const Topology& topology, const Tiers& tiers,
                             std::span<const Crossing> crossings, const LinkLoads* loads) {
  std::vector<Way> ways(crossings.size());
  std::vector<OpenStretch> open;
  for (size_t at = 0; at < crossings.size(); ++at) {
    if (crossings[at].links % 2 == 0) open.push_back({at, crossings[at].from, crossings[at].to});
  }
  // Those that climb further go first, so that they too are spread evenly.
  std::ranges::stable_sort(open, std::greater(), [&](const OpenStretch& stretch) {
    return std::pair(crossings[stretch.crossing].bytes, crossings[stretch.crossing].links);
  });
  for (uint32_t tier = 1; !open.empty(); ++tier) {
    KindsByPlanes kinds;
    const TierLinks up = tier_links(topology, tiers, tier, true, loads, kinds);
    const TierLinks down = tier_links(topology, tiers, tier, false, loads, kinds);
    std::map<uint32_t, std::vector<OpenStretch>> by_kind;
    for (const OpenStretch& stretch : std::exchange(open, {})) {
      const uint32_t kind = up.kinds[index(stretch.from)];
      if (kind != 0 && kind == down.kinds[index(stretch.to)]) by_kind[kind].push_back(stretch);
    }
    for (const auto& [kind, stretches] : by_kind) {
      EvenColouring colouring(up.links[index(stretches.front().from)].size());
      for (const OpenStretch& stretch : stretches)
        colouring.add_edge(index(stretch.from), index(stretch.to));
      colouring.solve();
      for (size_t edge = 0; edge < stretches.size(); ++edge) {
        const auto [crossing, from, to] = stretches[edge];
        const uint8_t links = crossings[crossing].links;
        const LinkId rise = up.links[index(from)][colouring.colour(edge)];
        const LinkId fall = down.links[index(to)][colouring.colour(edge)];
        ways[crossing].links[tier - 1] = rise;
        ways[crossing].links[links - tier] = fall;
        const OpenStretch rest{crossing, topology.to_device(rise), topology.from_device(fall)};
        if (2 * tier < links) {
          open.push_back(rest);
        } else if (rest.from == rest.to) {
          ways[crossing].size = links;
        }
      }
    }
  }
  return ways;
}

}  // namespace fabricscope
