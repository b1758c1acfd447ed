#pragma once

#include <map>
#include <optional>
#include <span>

#include "analyzer/evidence/evidence.h"
#include "analyzer/localize/component.h"
#include "common/fabric/tiers.h"

namespace fabricscope::analyzer {

class JobFabric;

struct ImpactOptions {
  // Recovery's guards stop at the same share, so that its own actions page nobody.
  double least_capacity = 0.5;
  // So many hosts with a broken NIC are an outage, whether or not jobs run on them.
  double most_hosts_share = 0.1;
  uint32_t fewest_hosts = 4;
  // A suspect takes capacity away if it is likelier than all the others together.
  double least_confidence = 0.5;
};

// Gives open incidents their impact, and from that and their base severity, their severity.
class ImpactAssessor {
 public:
  explicit ImpactAssessor(const ImpactOptions& options = {}) : options_(options) {}

  // Call on each tick, and then `assess` for each of its open incidents.
  void survey(const Evidence& evidence, std::span<const stored::Tracked> tracked);
  void assess(const Evidence& evidence, const JobFabric& job_fabric, api::Incident& incident);

 private:
  void lose(const Evidence& evidence, const Component& component, bool is_only_degraded);
  bool leads_up(const Topology& topology, PortId port) const;
  double capacity_left(const Topology& topology, DeviceId device);
  void weigh_place(const Topology& topology, const Component& place, api::Impact& impact);

  ImpactOptions options_;
  uint64_t generation_ = 0;
  std::optional<Tiers> tiers_;
  bool jobs_are_known_ = false;
  std::map<Component, double> shares_left_;  // of cables
  std::set<DeviceId> broken_hosts_;
  std::map<DeviceId, double> capacities_;  // those worked out on this tick
};

// Whether it is about queues or the spread of traffic, which healthy training also causes.
bool is_about_load(const api::Incident& incident);
bool lacks_capacity(const api::Impact& impact, const ImpactOptions& options = {});

}  // namespace fabricscope::analyzer
