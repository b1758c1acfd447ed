#pragma once

#include <vector>

#include "analyzer/counters/link_counters.h"

namespace fabricscope::analyzer {

// A NIC that has had to send packets again, or has seen gaps in what it received.
struct RetryWitness {
  PortId nic{};
  Count events;
  double packets = 0;  // 0 where they are not counted
};

// Senders and receivers whose trouble one link could explain. Counters do not say who talks to
// whom, so any sender may be paired with any receiver.
struct RetryGroup {
  std::vector<RetryWitness> senders;
  std::vector<RetryWitness> receivers;
  // Every link that explains about as much, with its chance; the likeliest first.
  std::vector<std::pair<LinkId, double>> links;

  double sender_events() const;
  Interval seen() const;
};

// Takes from the two lists those that one link explains best. Nothing if no path joins any two.
std::optional<RetryGroup> take_retry_group(const Routes& routes, std::vector<RetryWitness>& senders,
                                           std::vector<RetryWitness>& receivers);

}  // namespace fabricscope::analyzer
