#pragma once

#include "analyzer/rings/node_model.h"
#include "proto/rings.pb.h"

namespace fabricscope::rings {

struct RingHost {
  std::string name;
  const NodeModel* model = nullptr;
  // By NIC, where the cabling is known. Otherwise a NIC's slot is its rail.
  std::map<std::string, std::string> rails;
};

// Tries each split of the hosts into logical nodes. The ring takes the first of every host, then
// the second of every host, and so on, so that it changes rails only once for each. `across_rails`
// is the share of a NIC's rate that such a hop gets. Requires two hosts.
api::RingPlan plan_rings(std::span<const RingHost> hosts, double across_rails = 1);

}  // namespace fabricscope::rings
