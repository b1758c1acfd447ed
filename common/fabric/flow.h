#pragma once

#include <array>
#include <optional>
#include <vector>

#include "common/base/time.h"
#include "common/fabric/trail.h"
#include "proto/log.pb.h"

namespace fabricscope {

// Probes go forward; answers come back in reverse.
enum class Direction : uint8_t { kForward, kReverse };

inline constexpr std::array kDirections = {Direction::kForward, Direction::kReverse};

constexpr Direction direction_of(bool reverse) {
  return reverse ? Direction::kReverse : Direction::kForward;
}

// Stands in a PathRecord for a hop that gave no usable answer.
inline constexpr int32_t kSilentHop = -1;

// Replaces `hops` with those of the record.
void read_hops(const wire::PathRecord& record, const Topology& topology,
               std::vector<TraceHop>& hops);
void write_hops(const std::vector<TraceHop>& hops, wire::PathRecord& record);

// One direction of a flow.
struct Leg {
  Time traced_at;  // zero if never
  [[no_unique_address]] Trail trail;
  uint16_t source_port = 0;  // 0 where it cannot be chosen
  PortId from{};
  PortId to{};

  PackedHops hops() const { return trail.hops(); }
  // Bit N: hop N names its switch, but not the link into it.
  uint32_t vague_hops() const { return trail.vague_hops(); }
  // What the hops allow. Empty until a trace agrees with the topology.
  Path traced() const { return trail.path(to); }
  bool is_traced() const { return traced_at != Time(); }
  // The trace named ports that no path of the topology visits in that order.
  bool contradicts_topology() const { return is_traced() && traced().empty(); }
};

// Two NICs and a source port each way, which together pin both paths.
struct Flow {
  FlowId id{};
  std::array<Leg, 2> legs;
  std::optional<uint8_t> traffic_class;  // in place of the probing NIC's own

  static Flow between(FlowId id, PortId src, PortId dst, uint16_t forward_port,
                      uint16_t reverse_port);
  // Nothing when the record names ports that are not NICs of this topology.
  static std::optional<Flow> from_record(const wire::PlanRecord::Flow& record,
                                         const Topology& topology);
  wire::PlanRecord::Flow to_record() const;

  PortId src() const { return legs[0].from; }
  PortId dst() const { return legs[0].to; }
  Leg& leg(Direction direction) { return legs[index(direction)]; }
  const Leg& leg(Direction direction) const { return legs[index(direction)]; }

  // Requires a traced leg.
  wire::PathRecord path_record(Direction direction) const;
  void apply(const wire::PathRecord& record, const Topology& topology, const Routes& routes);
};

}  // namespace fabricscope
