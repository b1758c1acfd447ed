#pragma once

#include <functional>
#include <map>
#include <set>

#include <boost/unordered/unordered_flat_map.hpp>

#include "agent/probe/loop_prober.h"
#include "common/fabric/topology.h"

namespace fabricscope::testing {

// Switches that forward by SRv6 micro-segments, in no time at all. Each takes its own segment off
// the address, and sends the packet to the neighbour that has the next one.
class SegmentNetwork {
 public:
  // `drops` says whether a link loses one packet of that size.
  SegmentNetwork(const Topology& topology, std::function<bool(LinkId, size_t)> drops)
      : topology_(topology), drops_(std::move(drops)) {}

  Result<std::unique_ptr<agent::LoopSocket>> open(PortId nic, const IpAddress& home);

  // Those that have not been given their address.
  std::set<PortId> homeless_nics;
  size_t queue_depth = 256;

 private:
  class Socket;

  // The routers that it passed, if it came back to the NIC.
  std::optional<uint8_t> carry(PortId nic, const IpAddress& path, size_t size);
  std::optional<PortId> way_out(DeviceId here, Segment segment);

  const Topology& topology_;
  std::function<bool(LinkId, size_t)> drops_;
  // A switch's ports, by their own segments and by their neighbours'. Filled as packets come.
  std::map<DeviceId, boost::unordered_flat_map<Segment, PortId>> routes_;
};

}  // namespace fabricscope::testing
