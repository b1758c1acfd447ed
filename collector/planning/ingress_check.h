#pragma once

#include <map>
#include <set>

#include "common/fabric/flow.h"

namespace fabricscope::collector {

// Finds the switches that answer traces from some other port than the one that the packet came in
// by: Linux, by default, uses the port that its reply leaves by. Among parallel cables such an
// answer looks right and is wrong. Either of two signs gives a switch away:
//   - it often answers from a port that does not face the previous hop;
//   - each sender always gets the same answer, though its flows had several cables to come in by.
// A spine can do it without showing either, so once two switches are caught, none is trusted.
class IngressCheck {
 public:
  explicit IngressCheck(const Topology& topology) : topology_(topology) {}

  void add(const Leg& leg);
  std::set<DeviceId> vague_switches() const;

 private:
  struct Answers {
    uint32_t count = 0;
    uint32_t impossible = 0;
    std::map<PortId, PortId> by_sender;
    bool varied = false;
    double coincidence_nats = 0;  // how unlikely it is that fair hashing never varied them
  };

  size_t cables_between(DeviceId from, DeviceId to);

  const Topology& topology_;
  std::map<DeviceId, Answers> switches_;
  std::map<std::pair<DeviceId, DeviceId>, size_t> cables_;
};

}  // namespace fabricscope::collector
