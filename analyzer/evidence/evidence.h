#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include <boost/container/small_vector.hpp>

#include "analyzer/evidence/hot_places.h"
#include "analyzer/evidence/link_history.h"
#include "analyzer/evidence/lookups.h"
#include "analyzer/evidence/loop_table.h"
#include "analyzer/evidence/port_table.h"

namespace fabricscope::analyzer {

// Agents report every 10 s. This is three missed reports and some grace.
inline constexpr Duration kSilentAfter = 35s;

class JobBook;

struct AgentHistory {
  // Stalls are counted over this.
  static constexpr Duration kStallMemory = 5min;

  struct Stalls {
    Time until;
    uint32_t count = 0;
    Duration total{};
  };

  std::optional<DeviceId> host;
  Time started_at;  // or later, if that was before the evidence begins
  Time nics_since;  // when it started, or last registered more or fewer NICs
  Time last_heard;
  bool stopped = false;
  std::vector<Stalls> stalls;  // by report
  // When a report last came too late to be used, or did not fit its plan.
  Time unusable_report_at;
  wire::Registration registration;
  // How its polling goes of the switches and subnets that the topology lacks, by name.
  std::map<std::string, SourceState> unplaced_sources;
};

struct NicHistory {
  struct Sends {
    Interval period;
    Tally tally;  // `lost` counts those that the NIC refused
    uint32_t unroutable = 0;
  };

  boost::container::small_vector<Listening, 1> listening;
  // From its first refusal in the window on; empty for most.
  std::vector<Sends> sends;
  std::string send_error;
  bool unresolved = false;  // most of the latest failures were for want of the next hop
  Time overran_at;
  wire::NicReport::Timestamps timestamps = wire::NicReport::TIMESTAMPS_UNSPECIFIED;

  // From its agent's registration.
  bool open = false;
  wire::Nic::Trouble trouble = wire::Nic::TROUBLE_UNSPECIFIED;
  Time changed_at;  // of these two, its largest payload or its traffic class
  uint32_t max_payload_bytes = 0;
  uint8_t traffic_class = 0;
  uint8_t peer_group = 0;  // equal for NICs with the same transport and IP version
};

// The fabric and its recent probes, as the evidence log tells them. Its clock is the log's, so the
// same records always leave it in the same state.
class Evidence {
 public:
  // Long enough for follow-up probes to gather thirty losses from the faintest fault.
  static constexpr Duration kWindow = 120s;
  // What `status`, `coverage` and `path` count over.
  static constexpr Duration kViewWindow = 60s;

  Evidence();

  void apply(const wire::Record& record);
  // Only warms the cache, for a record that will be applied soon.
  void prefetch_for(const wire::Record& record) const;

  // The time of the last tick.
  Time now() const { return now_; }
  const wire::Tick& last_tick() const { return tick_; }
  Interval window() const { return {now_ - kWindow, now_}; }
  Interval view_window() const { return {now_ - kViewWindow, now_}; }
  // How long the agent has gone unheard while a collector was there to hear it.
  Duration silence(const AgentHistory& agent) const;
  // Whether it has been heard lately. One that has not may still be blameless.
  bool is_heard(const AgentHistory& agent) const { return now_ - agent.last_heard < kSilentAfter; }

  uint64_t topology_version() const { return fabric_->version; }
  // Changes whenever the ids of links, flows and legs lose their meaning.
  uint64_t generation() const { return generation_; }
  const Topology& topology() const { return fabric_->topology; }
  // When it came into force, or later if that was before the evidence begins.
  Time topology_since() const { return topology_since_; }
  bool topology_has_changed() const { return generation_ > 1; }
  // The one before it, during the first tick after a change. Otherwise null.
  const Topology* earlier_topology() const { return earlier_ ? &earlier_->topology : nullptr; }
  const Routes& routes() const { return fabric_->routes; }
  const FlowTable& flows() const { return fabric_->flows; }
  const LegTable& legs() const { return flows().legs(); }
  const LinkHistory& links() const { return fabric_->links; }
  const Lookups& lookups() const { return fabric_->lookups; }
  const LoopTable& loops() const { return fabric_->loops; }
  const PortTable& ports() const { return fabric_->ports; }
  // Trouble is reported at once and quiet only once a minute. Any trouble that the port counted
  // before this time would be known by now.
  Time watched_until(PortId port) const;
  const HotPlaces& hot_places() const { return fabric_->hot_places; }
  // Over the window, as of the last tick.
  const FlowTable::Totals& totals() const { return fabric_->totals; }
  // Those that came with the last tick.
  const std::vector<FreshLoss>& fresh_losses() const { return fabric_->fresh_losses; }
  // A flow's routine probes a second, on average.
  double pace() const { return pace_; }
  // Switches whose answers to traces have lately named no link, and when.
  const std::map<DeviceId, Time>& vague_switches() const { return fabric_->vague_switches; }

  const std::map<std::string, AgentHistory>& agents() const { return agents_; }
  // Those of the topology, by device, with nulls. Far quicker to go through than `agents`.
  std::span<const AgentHistory* const> agents_by_device() const { return fabric_->agents; }
  // Null for a host whose agent has not registered.
  const AgentHistory* agent_on(DeviceId host) const { return fabric_->agents[index(host)]; }
  const AgentHistory* agent_of(PortId nic) const { return agent_on(topology().owner(nic)); }
  // Whether its agent is running, heard and not paused.
  bool is_attended(PortId nic) const;
  // What its agent last registered about it.
  const wire::Nic* registered(PortId nic) const;
  const NicHistory& nic(PortId port) const {
    return fabric_->nics[fabric_->nic_numbers[index(port)]];
  }
  // The NICs that have a trouble or have refused to send.
  const std::set<PortId>& troubled_nics() const { return fabric_->troubled_nics; }
  // Changes whenever a NIC's `changed_at` does, and with the topology.
  uint64_t nic_changes() const { return fabric_->nic_changes; }

  const JobBook& jobs() const { return *jobs_; }
  // By scheduler.
  const std::map<std::string, wire::Maintenance>& maintenance() const { return maintenance_; }

 private:
  // All that is kept by id, and so lives as long as one version of the topology.
  struct Fabric {
    Fabric(uint64_t topology_version, Topology described);

    uint64_t version;
    uint64_t nic_changes = version;
    Topology topology;
    Routes routes{topology};
    FlowTable flows{routes};
    FlowTable::Totals totals;
    LinkHistory links;
    Lookups lookups;
    LoopTable loops{topology};
    PortTable ports{topology};
    HotPlaces hot_places;
    std::vector<AgentHistory*> agents;  // by device
    std::vector<uint32_t> nic_numbers;  // by port
    std::vector<NicHistory> nics;
    std::set<PortId> troubled_nics;
    std::map<DeviceId, Time> vague_switches;
    std::vector<FreshLoss> fresh_losses;
  };

  // What a change of topology leaves for the records that restate the rest.
  struct Earlier {
    Topology topology;
    std::map<std::string, AgentHistory> agents;
    bool ticked = false;
  };

  NicHistory& history_of(PortId port) { return fabric_->nics[fabric_->nic_numbers[index(port)]]; }
  void set_topology(Time at, const wire::Topology& message);
  void set_agent(Time at, const wire::AgentRecord& record);
  AgentHistory& agent_named(const std::string& name, const std::string& registered_as);
  void set_nic(Time at, PortId port, const wire::Nic& registered);
  void set_path(Time at, const wire::PathRecord& record);
  void add_report(Time at, const wire::ReportRecord& record);
  void add_nic_report(DeviceId host, const wire::NicReport& report, Interval period,
                      Duration offset);
  void tick(Time at, const wire::Tick& tick);

  std::unique_ptr<Fabric> fabric_;
  std::unique_ptr<Earlier> earlier_;
  std::map<std::string, AgentHistory> agents_;
  std::set<std::string> strangers_;  // agents that the topology lacks
  std::shared_ptr<JobBook> jobs_;
  std::map<std::string, wire::Maintenance> maintenance_;

  Time now_;
  Time topology_since_;
  uint64_t generation_ = 0;
  wire::Tick tick_;
  double pace_;
};

}  // namespace fabricscope::analyzer
