#pragma once

#include <map>

#include "analyzer/evidence/evidence.h"
#include "proto/analyzer.pb.h"

namespace fabricscope::analyzer {

// An operator's question, "is the network between these hosts well?", answered by probing it hard
// for a few seconds. What it finds goes through the detectors like any other evidence.
class Check {
 public:
  static constexpr Duration kUsualLength = 10s;
  static constexpr Duration kLongest = 60s;
  // Loss that has no place yet keeps it probing for up to this much longer.
  static constexpr Duration kOvertime = 25s;

  static Result<Check> start(const Evidence& evidence, const api::CheckRequest& request);

  // Call on each tick. Adds the flows that it needs to `request`, and returns those to probe.
  std::vector<FlowSlot> step(const Evidence& evidence, double background,
                             std::span<const stored::Tracked> tracked, wire::ProbeRequest& request);
  // Nothing until it is over.
  const std::optional<api::Check>& result() const { return result_; }

 private:
  Check(const Evidence& evidence, std::vector<DeviceId> hosts, Duration length);

  std::vector<FlowSlot> present_flows(const Evidence& evidence) const;
  std::vector<bool> links_between(const Evidence& evidence) const;
  api::Check sum_up(const Evidence& evidence, double background,
                    std::span<const stored::Tracked> tracked) const;

  std::vector<DeviceId> hosts_;  // in order
  uint64_t generation_;
  Time started_at_;
  Time probe_until_;
  Time give_up_at_;
  std::vector<bool> between_;  // by link
  std::map<FlowSlot, FlowId> flows_;
  std::optional<api::Check> result_;
};

}  // namespace fabricscope::analyzer
