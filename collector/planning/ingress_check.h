#pragma once

#include <set>
#include <span>
#include <unordered_map>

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
  explicit IngressCheck(const Topology& topology);

  // With one cable between two switches, the switch names the link whatever port it answers from.
  bool matters() const { return !parallel_cables_.empty(); }
  // All the legs that leave one NIC.
  void add_sender(std::span<const Leg* const> legs);
  void clear() { switches_.clear(); }
  std::set<DeviceId> vague_switches() const;

 private:
  struct Answers {
    uint32_t count = 0;
    uint32_t impossible = 0;
    bool varied = false;
    double coincidence_nats = 0;  // how unlikely it is that fair hashing never varied them
  };

  const Topology& topology_;
  std::unordered_map<DeviceId, Answers> switches_;
  std::unordered_map<uint64_t, uint32_t> parallel_cables_;  // by pair of switches
};

}  // namespace fabricscope::collector
