#pragma once

#include <array>
#include <set>

#include "collector/planning/nic_pool.h"
#include "collector/planning/options.h"
#include "common/fabric/planes.h"

namespace fabricscope::collector {

// In an SRv6 fabric, gives each NIC a loop through its leaf, and each of the leaf's uplinks a loop
// from two of its NICs. An uplink has the first that are active from two fixed places among them,
// so a host that comes or goes changes only its neighbours' plans.
class LoopPlanner {
 public:
  LoopPlanner(const NicPool& pool, ProbeOptions probes)
      : pool_(pool), planes_(pool.topology()), probes_(std::move(probes)) {}

  // The pool may have gained or lost NICs of these hosts. Returns the hosts whose loops that
  // changes.
  std::set<DeviceId> review(const std::map<DeviceId, ActiveNics>& hosts);
  void write(DeviceId host, wire::Plan& plan) const;

 private:
  struct Uplink {
    PortId port{};
    std::array<std::optional<PortId>, 2> nics;

    bool operator==(const Uplink&) const = default;
  };

  std::vector<Uplink> assign(DeviceId leaf) const;

  const NicPool& pool_;
  Planes planes_;
  ProbeOptions probes_;
  std::map<DeviceId, std::vector<Uplink>> uplinks_;  // by leaf
  std::vector<bool> is_looping_;                     // by port
};

}  // namespace fabricscope::collector
