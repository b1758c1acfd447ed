#pragma once

#include <vector>

#include "analyzer/plan/port_map.h"
#include "tests/sim/dice.h"

namespace fabricscope::testing {

enum class PortHash : uint8_t {
  kCrc,         // each switch takes other bits of one CRC-32, so that tiers choose independently
  kXor,         // the same with an XOR of the header's words
  kNonLinear,   // a mixing function with a seed for each switch
  kPolarizing,  // the same bits of one CRC-32 everywhere
};

// Switches that hash the two NICs and the source port, and answer traces.
struct HashedFabric {
  const Routes& routes;
  PortHash hash = PortHash::kCrc;
  double loss = 0;     // of whole traces
  double silence = 0;  // of each hop
  uint64_t seed = 1;
  sim::Dice dice{1};

  Path true_path(PortId from, PortId to, uint16_t port) const;
  Path trace(PortId from, PortId to, uint16_t port);
  // Traces what the map asks for until it is done. Returns the rounds that took.
  uint32_t serve(PortMap& map, PortId from, PortId to);
};

}  // namespace fabricscope::testing
