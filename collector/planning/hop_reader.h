#pragma once

#include <vector>

#include "common/fabric/routes.h"
#include "proto/agent.pb.h"

namespace fabricscope::collector {

// Turns the addresses in traces into ports. A large fabric has 100,000 to look up each second, in a
// table far larger than the cache, so this one is flat and lets a caller fetch ahead.
class HopReader {
 public:
  explicit HopReader(const Topology& topology);

  void prefetch(const wire::Trace& trace) const;
  // Replaces `hops`. Returns false if the topology lacks an address, which then reads as silence.
  bool read(const wire::Trace& trace, std::vector<TraceHop>& hops) const;

 private:
  static constexpr PortId kNoPort{~0U};

  struct Slot {
    IpAddress address;
    PortId port = kNoPort;
  };

  size_t first_slot(const IpAddress& address) const;
  // That of the address, or the free one where it would go.
  size_t find_slot(const IpAddress& address) const;

  std::vector<Slot> slots_;  // at most two thirds in use
};

}  // namespace fabricscope::collector
