#pragma once

#include <array>
#include <map>

#include "analyzer/job_paths/connections.h"
#include "analyzer/localize/component.h"
#include "analyzer/probing/leaf_groups.h"

namespace fabricscope::analyzer {

// From this chance on, a job is taken to meet what it only may meet.
inline constexpr double kLikelyInTheWay = 0.5;

// The paths of the connections that are probed as they are, there and back.
using TracedConnections = std::map<JobConnection, std::array<Path, 2>>;

// The part of the fabric that a job's traffic takes or may take. Two hosts may have a hundred
// thousand links between them, so those are spelt out only when asked for.
class Footprint {
 public:
  Footprint() = default;
  Footprint(const Routes& routes, const JobConnections& connections,
            const TracedConnections& traced, bool sprayed);

  // That some of its traffic passes through it: exactly 1 if that is certain, and 0 if none can.
  double chance_of(const Routes& routes, const Component& component) const;
  // In order. Adds the ports that it looked at to `work`.
  std::vector<LinkId> links(const Routes& routes, size_t& work) const;

 private:
  void add(const Topology& topology, const Path& path);
  template <class LinkOrSwitch>
  double chance_between(const Routes& routes, LinkOrSwitch place) const;

  // In order: those that it is certain to pass through.
  std::vector<DeviceId> devices_;
  std::vector<LinkId> certain_;
  std::map<std::pair<DeviceId, DeviceId>, uint32_t> gaps_;  // and the connections across each
  LeafGroups loose_;
  double least_chance_ = 0;  // of a place that it may pass through
};

}  // namespace fabricscope::analyzer
