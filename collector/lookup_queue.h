#pragma once

#include <map>
#include <optional>
#include <vector>

#include "collector/planning/nic_pool.h"
#include "proto/log.pb.h"

namespace fabricscope::collector {

// Passes the analyzer's questions about paths on to agents, and knows their traces when they come
// back. Nothing of it is stored: the analyzer asks again for what it does not get.
class LookupQueue {
 public:
  struct Totals {
    uint64_t granted = 0;
    uint64_t refused = 0;
  };

  explicit LookupQueue(const NicPool& pool) : pool_(pool) {}

  static bool is_lookup(FlowId id) { return (number(id) & kLookupBit) != 0; }

  // Returns whether its host has news. It has none if the question is already open, if its NICs do
  // not probe each other or from that port, or if too many are open.
  bool add(Time now, const wire::PathQuestion& question);
  std::vector<wire::Lookup> take(DeviceId host);
  // The question that a trace from this host answers, which is then closed.
  std::optional<wire::PathQuestion> answer(FlowId id, DeviceId host);
  void expire(Time now);

  const Totals& totals() const { return totals_; }

 private:
  // Scouts have the bit above, and flows' ids are times in microseconds.
  static constexpr uint64_t kLookupBit = uint64_t{1} << 61;

  struct Open {
    wire::PathQuestion question;
    Time since;
  };

  void close(std::map<FlowId, Open>::iterator entry);

  const NicPool& pool_;
  std::map<FlowId, Open> open_;  // oldest first, since ids grow
  std::map<PortId, std::vector<FlowId>> by_sender_;
  std::map<DeviceId, std::vector<FlowId>> unfetched_;
  uint64_t last_id_ = 0;
  Totals totals_;
};

}  // namespace fabricscope::collector
