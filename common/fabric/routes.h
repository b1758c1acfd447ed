#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "common/fabric/topology.h"

namespace fabricscope {

// What a trace heard at one hop limit: the port whose address answered, or nothing.
using TraceHop = std::optional<PortId>;

// Whether a hop names its switch, but not the link into it.
constexpr bool is_vague(uint32_t vague_hops, size_t hop) {
  return hop < 32 && (vague_hops >> hop & 1) != 0;
}

struct LinkShare {
  LinkId link;
  uint32_t hop;  // the link's position on the path, from 0
  double share;  // of the possible paths, how many cross it; exactly 1 when all do

  bool certain() const { return share == 1; }
  bool operator==(const LinkShare&) const = default;
};

// The paths that packets may take from one NIC to another, in hop order. Empty when there is none.
struct PathSet {
  std::vector<LinkShare> links;

  uint32_t length() const { return links.empty() ? 0 : links.back().hop + 1; }
  bool exact() const { return !links.empty() && links.size() == length(); }
  double share(LinkId link) const;
  // Where these paths first leave `earlier`; nothing if they only narrow it, or it is empty.
  std::optional<LinkId> first_link_outside(const PathSet& earlier) const;
  bool operator==(const PathSet&) const = default;
};

// Shortest paths through a topology's switches; hosts do not forward. Not thread-safe: distances
// are computed when first needed. The topology must outlive it.
class Routes {
 public:
  static constexpr uint8_t kUnreachable = 255;

  explicit Routes(const Topology& topology) : topology_(&topology) {}

  // Links between two switches, or kUnreachable.
  uint8_t distance(DeviceId from, DeviceId to) const;

  // Switches on a shortest path between two NICs, or nothing when no path joins them.
  std::optional<uint32_t> switches_between(PortId src, PortId dst) const;

  // The shortest paths that agree with `hops`. A trace that went round a failure gives paths up to
  // two links longer; one that contradicts the topology gives none. A hop whose bit is set in
  // `vague_hops` names its switch only.
  PathSet paths(PortId src, PortId dst, std::span<const TraceHop> hops = {},
                uint32_t vague_hops = 0) const;

  // Whether `link`, between two switches, is on a shortest path from one switch to another.
  bool is_on_the_way(LinkId link, DeviceId from, DeviceId to) const;

 private:
  PathSet paths_of(uint32_t switches, PortId src, PortId dst, std::span<const TraceHop> hops,
                   uint32_t vague_hops) const;
  const std::vector<uint8_t>& distances_to(DeviceId target) const;

  const Topology* topology_;
  mutable std::unordered_map<DeviceId, std::vector<uint8_t>> distances_;
};

}  // namespace fabricscope
