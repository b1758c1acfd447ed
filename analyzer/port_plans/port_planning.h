#pragma once

#include <map>
#include <memory>
#include <set>

#include "analyzer/plan/assignment.h"
#include "analyzer/plan/port_map.h"
#include "analyzer/port_plans/lookup_desk.h"
#include "analyzer/port_plans/plan_request.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// An operator's request for source ports. It traces where the flows and their neighbours go now,
// chooses paths, and then traces ports until each path has one. Flows that get none in time are
// planned again, among the paths that ports were found for.
class PortPlanning {
 public:
  static constexpr Duration kUsualLength = 2min;
  static constexpr Duration kLongest = 10min;

  static Result<std::shared_ptr<PortPlanning>> start(const Evidence& evidence,
                                                     const api::PortPlanRequest& request);
  PortPlanning(const Evidence& evidence, RequestedFlows requested, Duration length);
  PortPlanning(const PortPlanning&) = delete;
  PortPlanning& operator=(const PortPlanning&) = delete;

  // Call on each tick. Adds the traces that it needs to `request`.
  void step(const Evidence& evidence, std::span<const stored::Tracked> tracked,
            wire::ProbeRequest& request);
  Duration length() const { return length_; }
  // Nothing until it is over.
  const std::optional<Result<api::PortPlan>>& result() const { return result_; }

 private:
  using Pair = std::pair<PortId, PortId>;

  Result<> advance(const Evidence& evidence, std::span<const stored::Tracked> tracked);
  Result<> choose_paths(const Evidence& evidence, std::span<const stored::Tracked> tracked);
  Result<PortMap*> map_for(const Evidence& evidence, const JobFlow& flow);
  void trace_more(Time now, const Pair& pair);
  Result<api::PortPlan> conclude(const Evidence& evidence);
  // Returns the positions of the flows that the new plan is of.
  Result<std::vector<size_t>> settle_for_known_ports(const Routes& routes);

  uint64_t generation_;
  Time started_at_;
  Duration length_;
  std::vector<JobFlow> flows_;
  api::PortPlan reply_;  // what is known of it so far
  LookupDesk desk_;
  std::map<Header, uint64_t> nearby_;  // and their bytes
  std::map<Header, Path> present_;     // the paths of those, and of the flows' own ports

  FabricConditions conditions_;
  std::optional<PathAssignment> assignment_;
  std::map<std::string, SourcePorts> port_sets_;  // by how agents have registered them
  SwitchHashes hashes_;
  std::map<Pair, PortMap> maps_;
  std::optional<Result<api::PortPlan>> result_;
};

}  // namespace fabricscope::analyzer
