#pragma once

#include <cstdint>
#include <vector>

#include "common/base/time.h"

namespace fabricscope::collector {

// What an operator may set under `probes`.
struct ProbeOptions {
  // Probes a second that a NIC sends at most. It also answers at most this many.
  uint32_t rate_per_nic = 50;
  // 0 for a fabric with no routes between its NICs, which only loops can probe.
  uint32_t flows_per_nic = 16;
  Duration timeout = 500ms;
  // Payload bytes; 0 is the largest that both ends can take. Some faults drop large packets only.
  std::vector<uint32_t> sizes = {128, 1024, 0};
  // What follow-up may add to each of those two rates. 0 turns it off.
  uint32_t burst_rate_per_nic = 1000;
  // Probed as well as each NIC's own class.
  std::vector<uint32_t> traffic_classes;
  // Between the probes of an SRv6 loop, unless a NIC would then send more than this a second.
  Duration loop_interval = 200ms;
  uint32_t loop_rate_per_nic = 100;
};

struct PlannerOptions {
  // A fault needs loss on more than one flow to be believed, and a spare survives a retirement.
  uint32_t legs_per_link = 4;
  // The time to find a fault is set by the links with the fewest legs, so rotation takes no link
  // below this share of the mean among those between the same two tiers.
  double thinnest_share = 2.0 / 3;
  // The extra traffic classes together get one flow for this many in a NIC's own.
  uint32_t own_flows_per_extra = 3;
  uint32_t legs_per_link_in_extra_class = 3;
  // With more NICs than this, flows are topped up and trimmed only as they rotate. A trace takes
  // about that long anyway, and every new plan costs the analyzer.
  size_t most_nics_tuned_each_tick = 1024;
  // Topping up may multiply a NIC's flows by this. They share its budget.
  uint32_t most_flows_factor = 3;
  // One flow in this many stays under its own leaf, which separates host links from uplinks.
  uint32_t local_one_in = 8;
  // A tenth a minute, so that in time the probes visit hash buckets that they now miss.
  Duration rotation_interval = 60s;
  double rotation_share = 0.1;
  // A flow that has lost a probe is a witness, and stays until the fault is known to be over.
  Duration keep_lossy_for = 3min;
  // One that had a burst is likely to be wanted for the next.
  Duration keep_bursted_for = 20s;
  // After this long a flow's traces are no longer waited for, unless tracing is slower still.
  Duration trace_patience = 45s;
  // Proposals for one link slow down from the first gap to the last: it may be unreachable.
  Duration first_proposal_gap = 3s;
  Duration last_proposal_gap = 5min;
  uint32_t quick_proposals = 8;
  // Finding NICs for a link can take a search of every leaf.
  uint32_t most_proposals_at_once = 2048;
  // ICMP comes from a switch's CPU, which has better things to do.
  double trace_packets_per_switch = 100;
};

}  // namespace fabricscope::collector
