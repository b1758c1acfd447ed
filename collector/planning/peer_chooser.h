#pragma once

#include <map>
#include <optional>
#include <vector>

#include "collector/planning/flow_table.h"

namespace fabricscope::collector {

// Finds responders for new flows of one class, so that each NIC answers as many as it probes.
// Make one for a round of changes, after that round's retirements.
class PeerChooser {
 public:
  PeerChooser(const NicPool& pool, const FlowTable& table, ClassIndex class_index,
              uint32_t flows_per_nic, uint32_t local_one_in);

  // One that is full only if it finds no other. Nothing when `src` has no possible peer.
  std::optional<PortId> choose(PortId src, Random& random);
  bool is_full(PortId nic) const { return load(nic) >= flows_per_nic_; }
  // Whether some NIC that is like this one may answer too few.
  bool has_room_beside(PortId nic) const;

 private:
  uint32_t load(PortId nic) const { return table_.count(class_index_, nic).answered; }
  bool wants_local(PortId src) const;
  std::vector<PortId> sample_with_room(PortId src, Random& random);

  const NicPool& pool_;
  const FlowTable& table_;
  ClassIndex class_index_;
  uint32_t flows_per_nic_;
  uint32_t local_one_in_;
  std::map<NicPool::Group, std::vector<PortId>> with_room_;  // the full are dropped when met
};

}  // namespace fabricscope::collector
