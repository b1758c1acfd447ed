#pragma once

#include <vector>

#include "analyzer/evidence/evidence.h"
#include "proto/acceptance.pb.h"

namespace fabricscope::acceptance {

// The cables that have been seen where the topology has them. A flow's path cannot tell, since the
// topology fills in whatever hops it leaves no choice about.
class SeenCables {
 public:
  // For each record of the log in order, once `evidence` has taken it and perhaps later ones.
  void add(const analyzer::Evidence& evidence, const wire::Record& record);
  void set_confirmed(api::ConfirmedCables cables) { confirmed_ = std::move(cables); }

  // By LLDP or InfiniBand discovery.
  bool is_confirmed(PortId port) const;
  // A trace shows the port that it arrives at, and not the one that it left a switch by.
  bool is_traced(PortId port) const {
    return (index(port) | 1U) < traced_.size() && traced_[index(port)] &&
           traced_[index(far_end(port))];
  }

 private:
  uint64_t version_ = 0;      // of the topology
  std::vector<bool> traced_;  // by port
  api::ConfirmedCables confirmed_;
};

}  // namespace fabricscope::acceptance
