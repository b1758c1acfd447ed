#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "analyzer/evidence/flow_history.h"

namespace fabricscope::analyzer {

// Agents report every 10 s. This is three missed reports and some grace.
inline constexpr Duration kSilentAfter = 35s;

struct AgentHistory {
  struct Plan {
    std::vector<FlowId> flows;
    std::optional<Time> replaced_at;
  };

  wire::Registration registration;
  std::optional<DeviceId> host;
  Time last_heard;
  bool stopped = false;
  Time stalled_at;
  // When a report last came too late to be used, or did not fit its plan.
  Time unusable_report_at;
  std::map<uint64_t, Plan> plans;  // by version
};

struct NicHistory {
  struct Sends {
    Interval period;
    Tally tally;  // `lost` counts those that the NIC refused
  };

  std::deque<Listening> listening;
  std::deque<Sends> sends;
  std::string send_error;
  bool unresolved = false;  // most of the latest failures were for want of the next hop
  Time overran_at;
  wire::NicReport::Timestamps timestamps = wire::NicReport::TIMESTAMPS_UNSPECIFIED;
};

// The fabric and its recent probes, as the evidence log tells them. Its clock is the log's, so the
// same records always leave it in the same state.
class Evidence {
 public:
  // Long enough to gather a few losses from a link that drops one probe in a thousand.
  static constexpr Duration kWindow = 60s;

  Evidence();

  void apply(const wire::Record& record);

  // The time of the last tick.
  Time now() const { return now_; }
  Interval window() const { return {now_ - kWindow, now_}; }
  // How long the agent has gone unheard while a collector was there to hear it.
  Duration silence(const AgentHistory& agent) const;
  // Whether it has been heard lately. One that has not may still be blameless.
  bool is_heard(const AgentHistory& agent) const { return now_ - agent.last_heard < kSilentAfter; }

  const Topology& topology() const { return fabric_->topology; }
  const Routes& routes() const { return fabric_->routes; }
  const std::map<std::string, AgentHistory>& agents() const { return agents_; }
  const std::map<PortId, NicHistory>& nics() const { return nics_; }
  const std::map<FlowId, FlowHistory>& flows() const { return flows_; }

  const AgentHistory* agent_of(PortId nic) const;
  // What its agent last registered about it.
  const wire::Nic* registered(PortId nic) const;

 private:
  struct Fabric {
    uint64_t version = 0;
    Topology topology;
    Routes routes{topology};
  };

  void set_topology(const wire::Topology& message);
  void set_agent(const wire::AgentRecord& record);
  void add_plan(Time at, const wire::PlanRecord& record);
  void add_report(Time at, const wire::ReportRecord& record);
  bool add_flow_results(const AgentHistory& agent, const wire::Report& report, Interval period);
  void add_nic_report(DeviceId host, const wire::NicReport& report, Interval period,
                      Duration offset);
  void tick(Time at, const wire::Tick& tick);
  FlowHistory* find(FlowId id);

  std::unique_ptr<Fabric> fabric_;
  std::map<std::string, AgentHistory> agents_;
  std::map<PortId, NicHistory> nics_;
  std::map<FlowId, FlowHistory> flows_;
  Time now_;
  Time listening_since_;
};

}  // namespace fabricscope::analyzer
