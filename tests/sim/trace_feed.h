#pragma once

#include <random>

#include "collector/discovery/discovery.h"
#include "tests/sim/routing.h"

namespace fabricscope::sim {

// How a drawn topology compares with the true one. Names count for nothing.
struct DrawingScore {
  uint32_t right = 0;  // cables between the right two switches, with none but their own addresses
  uint32_t wrong = 0;
  uint32_t missing = 0;
  // Drawn switches that hold the addresses of several, and switches that are drawn in pieces.
  uint32_t merged = 0;
  uint32_t split = 0;

  bool exact() const { return wrong + missing + merged + split == 0; }
  std::string text() const;
};

// Gives discovery what agents would find on a fabric, without their packets or their plans.
class TraceFeed {
 public:
  struct Habits {
    bool loopbacks = false;   // a switch answers from one address
    bool anycast = false;     // all leaves are one gateway to their hosts
    bool bonds = false;       // a packet may leave by the next of its host's NICs, and arrive so
    double silent_share = 0;  // of the hops
    double straddling_share = 0;  // of the traces: routes change half-way through
  };

  // Registers and places every NIC.
  TraceFeed(const Topology& fabric, collector::Discovery& discovery, Habits habits, uint64_t seed);

  void register_nics(Time now);
  // From each NIC to so many random peers that it can reach.
  void trace(Time now, uint32_t legs_per_nic);
  DrawingScore score(const Topology& drawn) const;

  Routing routing;

 private:
  IpAddress answer_of(PortId ingress) const;

  const Topology& fabric_;
  collector::Discovery& discovery_;
  Habits habits_;
  std::mt19937_64 random_;
};

}  // namespace fabricscope::sim
