#pragma once

#include <cstdint>
#include <vector>

#include "common/base/time.h"

namespace fabricscope::collector {

// What an operator may set under `probes`.
struct ProbeOptions {
  // Probes a second that a NIC sends at most. It also answers at most this many.
  uint32_t rate_per_nic = 50;
  uint32_t flows_per_nic = 16;
  Duration timeout = 500ms;
  // Payload bytes; 0 is the largest that both ends can take. Some faults drop large packets only.
  std::vector<uint32_t> sizes = {128, 1024, 0};
  // What follow-up may add to each of those two rates. 0 turns it off.
  uint32_t burst_rate_per_nic = 1000;
  // Probed as well as each NIC's own class.
  std::vector<uint32_t> traffic_classes;
};

struct PlannerOptions {
  // A fault needs loss on more than one flow to be believed, and a spare survives a retirement.
  uint32_t legs_per_link = 4;
  // Topping up may multiply a NIC's flows by this. They share its budget.
  uint32_t most_flows_factor = 3;
  // One flow in this many stays under its own leaf, which separates host links from uplinks.
  uint32_t local_one_in = 4;
  // A tenth a minute, so that in time the probes visit hash buckets that they now miss.
  Duration rotation_interval = 60s;
  double rotation_share = 0.1;
  // A flow that has lost a probe is a witness, and stays until the fault is known to be over.
  Duration keep_lossy_for = 3min;
  // One that had a burst is likely to be wanted for the next.
  Duration keep_bursted_for = 20s;
  // After this long a flow's traces are no longer waited for.
  Duration trace_patience = 45s;
  // Proposals for one link slow down from the first gap to the last: it may be unreachable.
  Duration first_proposal_gap = 3s;
  Duration last_proposal_gap = 5min;
  uint32_t quick_proposals = 8;
  // ICMP comes from a switch's CPU, which has better things to do.
  double trace_packets_per_switch = 100;
};

}  // namespace fabricscope::collector
