#include "analyzer/plan/cuts.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace fabricscope {
namespace {

// The links out of an island, or into it, and the flows that must take one.
struct IslandCut {
  std::vector<LinkId> links;
  uint64_t bytes = 0;
  uint64_t largest = 0;
  uint64_t grain = 0;  // every link's share is a multiple of this

  void add(uint64_t flow_bytes) {
    bytes += flow_bytes;
    largest = std::max(largest, flow_bytes);
    grain = std::gcd(grain, flow_bytes);
  }

  bool fits(const LinkLoads& idle, double seconds) const {
    double grains = 0;
    double most_room = 0;
    for (const LinkId link : links) {
      const double room = std::max(0.0, idle.room(link, seconds));
      grains += std::floor(room / static_cast<double>(grain));
      most_room = std::max(most_room, room);
    }
    return most_room >= static_cast<double>(largest) &&
           grains * static_cast<double>(grain) >= static_cast<double>(bytes);
  }

  // The least load, from `seconds` up, at which the flows fit.
  double raise(const LinkLoads& idle, double seconds) const {
    if (bytes == 0 || links.empty() || fits(idle, seconds * (1 + 1e-11))) return seconds;
    double enough = idle.seconds(links.front(), bytes) * 2;
    for (int halving = 0; halving < 80; ++halving) {
      const double middle = (seconds + enough) / 2;
      (fits(idle, middle) ? enough : seconds) = middle;
    }
    return enough;
  }
};

}  // namespace

std::vector<uint32_t> islands_of(const Topology& topology, const Tiers& tiers, uint32_t lowest,
                                 uint32_t highest) {
  constexpr uint32_t kUnvisited = std::numeric_limits<uint32_t>::max();
  const auto is_within = [&](DeviceId device) {
    return tiers.of(device) >= lowest && tiers.of(device) <= highest;
  };
  std::vector<uint32_t> islands(topology.devices().size(), kUnvisited);
  std::vector<DeviceId> reached;
  for (uint32_t first = 0; first < islands.size(); ++first) {
    if (islands[first] != kUnvisited) continue;
    islands[first] = first;
    if (is_within(DeviceId{first})) reached.push_back(DeviceId{first});
    while (!reached.empty()) {
      const DeviceId here = reached.back();
      reached.pop_back();
      for (const PortId port : topology.device(here).ports) {
        const DeviceId there = topology.owner(far_end(port));
        if (!is_within(there) || islands[index(there)] != kUnvisited) continue;
        islands[index(there)] = first;
        reached.push_back(there);
      }
    }
  }
  return islands;
}

double least_peak_seconds(const Topology& topology, const Tiers& tiers, const LinkLoads& idle,
                          std::span<const Crossing> crossings, bool may_cross_avoided) {
  double seconds = 0;
  // Tier 0 makes each switch an island.
  for (uint32_t tier = 0; tier < std::max(1U, tiers.top()); ++tier) {
    const std::vector<uint32_t> islands = islands_of(topology, tiers, 1, tier);
    std::vector<IslandCut> cuts(2 * islands.size());
    const auto each_cut = [&](DeviceId from, DeviceId to, auto visit) {
      if (islands[index(from)] == islands[index(to)]) return;
      visit(cuts[2 * islands[index(from)]]);
      visit(cuts[2 * islands[index(to)] + 1]);
    };
    for (uint32_t id = 0; id < topology.link_count(); ++id) {
      const LinkId link{id};
      const bool is_usable = may_cross_avoided ? !idle.is_down(link) : idle.is_open(link);
      if (!is_usable || topology.is_nic(from_port(link)) || topology.is_nic(to_port(link)))
        continue;
      each_cut(topology.from_device(link), topology.to_device(link),
               [&](IslandCut& cut) { cut.links.push_back(link); });
    }
    for (const Crossing& crossing : crossings) {
      each_cut(crossing.from, crossing.to, [&](IslandCut& cut) { cut.add(crossing.bytes); });
    }
    for (const IslandCut& cut : cuts) seconds = cut.raise(idle, seconds);
  }
  return seconds;
}

}  // namespace fabricscope
