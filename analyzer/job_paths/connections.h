#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "analyzer/evidence/evidence.h"
#include "analyzer/live_jobs/live_job.h"

namespace fabricscope::analyzer {

template <class T>
void sort_distinct(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

// The UDP source port of a RoCEv2 connection with flow label 0, as NCCL's have. It is the same at
// both ends. Linux works it out in `rdma_get_udp_sport`.
uint16_t roce_source_port(uint32_t number, uint32_t peer_number);

// Two queue pairs that name each other, and that no others could be mistaken for; or a flow that a
// user has declared.
struct JobConnection {
  PortId src{};
  PortId dst{};
  uint16_t port = 0;  // 0 on InfiniBand, where a path depends on its ends alone

  auto operator<=>(const JobConnection&) const = default;
};

// Who talks to whom in a job, as far as its declared flows or its queue pairs tell.
struct JobConnections {
  std::vector<DeviceId> hosts;         // in order, as all of these are
  std::vector<std::string> strangers;  // hosts that the topology lacks
  std::vector<PortId> nics;            // that it uses, or may use
  std::vector<PortId> loose;           // of those, the ones that may talk to any other loose one
  std::vector<JobConnection> matched;
  size_t unmatched = 0;   // queue pairs with no peer, or with several
  size_t infiniband = 0;  // of its NICs
  // Only then is it known which way a connection's data goes: from `src` to `dst`.
  bool declared = false;

  bool has_nic(PortId nic) const { return std::binary_search(nics.begin(), nics.end(), nic); }
};

size_t count_on_infiniband(const Evidence& evidence, const std::vector<PortId>& nics);
JobConnections find_connections(const Evidence& evidence, const LiveJob& job);

// A flow that is probed on the connection's own paths, from either end.
std::optional<FlowSlot> flow_along(const FlowTable& flows, const JobConnection& connection);

}  // namespace fabricscope::analyzer
