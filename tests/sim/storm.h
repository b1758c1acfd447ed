#pragma once

#include "tests/sim/simulation.h"

namespace fabricscope::sim {

// Pauses that back up through a fabric whose counters are read. Probes wait behind them, and some
// wait too long.
class Storm {
 public:
  explicit Storm(Simulation& sim) : sim_(sim) {}

  // Its receiver pauses the link for this share of the time.
  void stall(LinkId link, double share);
  // Every link on a shortest way to the switch is stalled, a little less at each step away.
  void back_up_to(DeviceId origin, double share);
  void start_at(PortId nic, double share = 0.98);
  void end();

 private:
  Simulation& sim_;
  std::set<LinkId> stalled_;
  std::vector<FaultId> faults_;
};

}  // namespace fabricscope::sim
