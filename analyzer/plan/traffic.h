#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/fabric/routes.h"

namespace fabricscope {

inline constexpr size_t kMostPlannedFlows = size_t{1} << 16;
// A terabyte. The sum over all flows still fits in 64 bits.
inline constexpr uint64_t kMostFlowBytes = uint64_t{1} << 40;

// What one queue pair sends one way. It has one source port, and so one path.
struct JobFlow {
  PortId from{};
  PortId to{};
  uint64_t bytes = 1;
  uint32_t queue_pair = 0;  // its number within its connection
  uint16_t port = 0;        // that it has now, if that is known
  // If there are any, it must take one of these: the paths for which a source port is known.
  std::vector<Path> candidates;
  // The path that it takes now. Ignored unless it is exact.
  Path current;
};

enum class TrafficPattern : uint8_t {
  kRing,          // an all-reduce with one ring on each rail, through the hosts in their order
  kAllToAll,      // from each NIC to every NIC of the other hosts
  kRailAllToAll,  // from each NIC to those of its own rail, as with NCCL's PXN
};

struct CollectiveTraffic {
  TrafficPattern pattern = TrafficPattern::kRing;
  std::vector<std::string> hosts;
  // Each host's NIC on each rail. If empty, all of its NICs, in the order of their names.
  std::vector<std::string> nics;
  uint64_t bytes = uint64_t{1} << 30;  // the buffer that each NIC reduces or scatters
  uint32_t queue_pairs = 1;            // of each connection
};

// NICs are named as in "gpu-01:eth0". The queue pairs share the bytes equally.
struct NamedConnection {
  std::string from;
  std::string to;
  uint64_t bytes = uint64_t{1} << 30;
  uint32_t queue_pairs = 1;
  uint16_t port = 0;
};

// Both refuse unknown names, pairs that no path joins, and more than kMostPlannedFlows.
Result<std::vector<JobFlow>> flows_of(const Routes& routes, const CollectiveTraffic& traffic);
Result<std::vector<JobFlow>> flows_of(const Routes& routes,
                                      std::span<const NamedConnection> connections);

}  // namespace fabricscope
