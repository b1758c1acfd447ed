#pragma once

#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "common/fabric/routes.h"
#include "proto/agent.pb.h"

namespace fabricscope::collector {

// Turns the addresses in a trace into ports. A large fabric has 100,000 to look up each second.
class HopReader {
 public:
  explicit HopReader(const Topology& topology);

  // Replaces `hops`. Returns false if the topology lacks an address, which then reads as silence.
  bool read(const wire::Trace& trace, std::vector<TraceHop>& hops) const;

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  static Key key_of(const IpAddress& address);

  boost::unordered_flat_map<Key, PortId> ports_;
};

}  // namespace fabricscope::collector
