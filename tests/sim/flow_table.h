#pragma once

#include <array>
#include <memory>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "tests/sim/dice.h"
#include "tests/sim/exchange.h"
#include "tests/sim/routing.h"

namespace fabricscope::sim {

inline constexpr size_t kMostSizeClasses = 4;

// A flow that is in some agent's plan. Pairs are indexed by leg: 0 forward, 1 reverse.
struct LiveFlow {
  Time due;  // of the next routine probe
  std::unique_ptr<Exchange> exchange;
  uint32_t interval_us = 0;
  uint32_t next_sequence = 1;
  uint32_t background_loss_at = 0;  // the next sequence that background loss takes
  uint32_t rtt_ns = 0;
  std::array<uint32_t, kMostSizeClasses> delivered{};
  std::array<uint32_t, 2> senders{};  // NICs
  uint32_t host_delay_ns = 0;
  uint16_t max_payload_bytes = 0;
  uint8_t traffic_class = 0;
  bool watched = false;  // its slot is on the list that every step visits
  bool busy = false;     // it needs that visit even with no routine probe due
  std::array<bool, 2> planned{};

  uint64_t id = 0;
  std::array<PortId, 2> ports{};
  std::array<uint16_t, 2> source_ports{};
  // Under spraying, one of the ways.
  std::array<Route, 2> routes;

  // The port keeps its bits, so that a CRC is linear in them.
  static uint64_t tuple_of(PortId from, PortId to, uint16_t source_port) {
    return mix(uint64_t{number(from)} << 32 | number(to)) ^ source_port;
  }
  uint64_t tuple(size_t leg) const {
    return tuple_of(ports[leg], ports[1 - leg], source_ports[leg]);
  }
};

// The flows, in slots that are reused, and which of them cross each link.
class FlowTable {
 public:
  explicit FlowTable(uint32_t links) : crossing_(links) {}

  LiveFlow& operator[](uint32_t slot) { return flows_[slot]; }
  const LiveFlow& operator[](uint32_t slot) const { return flows_[slot]; }
  // Vacant slots included; their flows have no id.
  uint32_t slots() const { return static_cast<uint32_t>(flows_.size()); }
  std::optional<uint32_t> find(uint64_t id) const;
  const std::vector<uint32_t>& crossing(LinkId link) const { return crossing_[index(link)]; }

  uint32_t add(uint64_t id);
  void set_route(uint32_t slot, size_t leg, const Route& route);
  void remove(uint32_t slot);

 private:
  std::vector<LiveFlow> flows_;
  std::vector<uint32_t> vacant_;
  boost::unordered_flat_map<uint64_t, uint32_t> slots_by_id_;
  std::vector<std::vector<uint32_t>> crossing_;
};

}  // namespace fabricscope::sim
