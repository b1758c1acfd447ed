#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/fabric/path.h"

namespace fabricscope {

// What a trace heard at one hop limit: the port whose address answered, or nothing.
using TraceHop = std::optional<PortId>;

// Whether a hop names its switch, but not the link into it.
constexpr bool is_vague(uint32_t vague_hops, size_t hop) {
  return hop < 32 && (vague_hops >> hop & 1) != 0;
}

// Shortest paths through a topology's switches; hosts do not forward. Not thread-safe: tables are
// computed when first needed. The topology must outlive it, and not change once it is in use.
class Routes {
 public:
  static constexpr uint8_t kUnreachable = 255;

  // The shortest ways between two devices.
  struct Ways {
    uint8_t links = kUnreachable;
    double count = 0;
  };

  explicit Routes(const Topology& topology) : topology_(&topology) {}

  const Topology& topology() const { return *topology_; }

  // The same both ways round, but a table is kept for each `to`: pass the one that varies less.
  Ways ways(DeviceId from, DeviceId to) const;
  // Links between two switches, or kUnreachable, as it is for a host.
  uint8_t distance(DeviceId from, DeviceId to) const;
  // Switches on a shortest path between two NICs, or nothing when no path joins them.
  std::optional<uint32_t> switches_between(PortId src, PortId dst) const;
  // Fails, with the reason, unless these are two NICs that a path joins.
  Result<> check_nic_pair(PortId from, PortId to) const;
  // Whether `link`, between two switches, is on a shortest path from one switch to another.
  bool is_on_the_way(LinkId link, DeviceId from, DeviceId to) const;

  // The shortest paths that agree with `hops`. A trace that went round a failure gives paths up to
  // two links longer; one that contradicts the topology gives none. A hop whose bit is set in
  // `vague_hops` names its switch only.
  Path path(PortId src, PortId dst, std::span<const TraceHop> hops = {},
            uint32_t vague_hops = 0) const;
  // Adds the shortest ways from `from`, where `path` ends, to `to`: as links if there is only one
  // and they leave `spare_steps` free, or else as a gap. Requires a way, and room for a step.
  void extend(Path& path, DeviceId from, DeviceId to, size_t spare_steps = 0) const;

  // Of the ways that `path` allows, how many cross `link`, or arrive at `device`.
  double share(const Path& path, LinkId link) const;
  double share(const Path& path, DeviceId device) const;
  PathSet expand(const Path& path) const;
  PathSet paths(PortId src, PortId dst, std::span<const TraceHop> hops = {},
                uint32_t vague_hops = 0) const {
    return expand(path(src, dst, hops, vague_hops));
  }

  // The device at which `path` first leaves `earlier`; nothing if it only narrows it, or if that is
  // empty.
  std::optional<DeviceId> turn(const Path& path, const Path& earlier) const;

 private:
  static constexpr uint32_t kHost = ~0U;

  struct Table {
    std::vector<uint8_t> links;  // by switch
    std::vector<float> counts;   // four times the size, and so kept only once they are asked for
  };

  uint32_t switch_number(DeviceId device) const;
  const Table& table_to(uint32_t target, bool with_counts) const;
  double share_of_gap(DeviceId from, DeviceId to, DeviceId near, DeviceId far) const;
  std::optional<LinkId> link_named(PortId answered, DeviceId here, uint32_t links) const;

  const Topology* topology_;
  mutable std::vector<uint32_t> switch_numbers_;           // by device
  mutable std::vector<std::vector<uint32_t>> neighbours_;  // by switch, once for each cable
  mutable std::vector<Table> tables_;                      // by target switch
};

// Shares that add up to the whole may miss it by a rounding error.
constexpr double whole_if_nearly(double share) { return share > 1 - 1e-6 ? 1 : share; }

}  // namespace fabricscope
