#pragma once

#include <memory>

#include "agent/nics/selection.h"
#include "agent/probe/loop_prober.h"
#include "agent/transport/poller.h"

namespace fabricscope::agent {

// Plain UDP, for hosts without RDMA. A choice with `udp_port` 0 gets any free port.
Result<std::unique_ptr<Transport>> open_udp(const NicChoice& choice, Poller& poller);

// Unreliable datagram queue pairs, over RoCEv2 or InfiniBand.
Result<std::unique_ptr<Transport>> open_verbs(const NicChoice& choice, Poller& poller);

// For SRv6 loops that end at `home`, which must be an address of the NIC's interface.
Result<std::unique_ptr<LoopSocket>> open_loop_socket(const NicChoice& choice,
                                                     const IpAddress& home);

}  // namespace fabricscope::agent
