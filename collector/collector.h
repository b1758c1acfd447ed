#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "collector/burst_queue.h"
#include "collector/discovery/lookout.h"
#include "collector/fleet/probe_control.h"
#include "collector/jobs/job_roster.h"
#include "collector/jobs/maintenance_roster.h"
#include "collector/lookup_queue.h"
#include "collector/plan_queue.h"
#include "collector/plan_shelf.h"
#include "collector/planning/hop_reader.h"
#include "collector/planning/loop_planner.h"
#include "collector/planning/path_watch.h"
#include "collector/registry.h"
#include "collector/switch_roster.h"
#include "proto/fabric.pb.h"

namespace fabricscope::collector {

// Why a batch is malformed; nothing when it is sound.
std::optional<std::string> batch_problem(const wire::ReportBatch& batch);
std::optional<std::string> job_report_problem(const wire::JobReport& report);
// The same for a request whose ids are those of `topology`.
std::optional<std::string> request_problem(const wire::ProbeRequest& request,
                                           const Topology& topology);

// The logic of the collector: hears agents, plans their probes, and says what goes into the
// evidence log. It has no clock, socket or disk. It lasts as long as one version of the topology,
// and all its state can be rebuilt from that log and from discovery's sightings.
class Collector {
 public:
  // About a quarter of a second's work.
  static constexpr size_t kMostPlansATick = 512;

  // With no topology file, `plan` is empty and marked as discovered.
  Collector(Topology plan, const ProbeOptions& probes, wire::ProbeKey key, uint64_t seed,
            const stored::Sightings& sightings = {});
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  // Takes the records of the log's last partition, in order, before anything else.
  void restore(const wire::Record& record);

  // Each returns the collector that takes this one's place if the topology has changed, and
  // otherwise null. Take the records first. Call the former every second.
  std::unique_ptr<Collector> follow_discovery(Time now);
  std::unique_ptr<Collector> follow_file(Time now, Topology plan);
  // For ticks to tell; empty when there is none.
  void set_upkeep_problem(std::string problem) { upkeep_problem_ = std::move(problem); }
  void set_topology_problem(std::string problem) { topology_problem_ = std::move(problem); }
  // In place of the key that it began with. Plans follow with the next tick.
  void set_control(Time now, const stored::ProbeControl& control);

  // These five require input with no problem.
  Result<> enrol(Time now, const wire::Registration& registration);
  void ingest(Time now, wire::ReportBatch batch);
  void ingest_jobs(Time now, wire::JobReport report);
  Result<> declare(Time now, const api::JobDeclaration& declaration);
  void request(Time now, const wire::ProbeRequest& request);
  // The batch was refused for overload, but its agent is not silent. Requires one with no problem.
  void on_shed(Time now, const wire::ReportBatch& batch);
  // It cannot keep up, so the time since the last tick counts against no agent.
  void on_overload() { was_overloaded_ = true; }
  // While records cannot be stored agents keep the plans that they have, since nobody could read
  // their reports by a plan that the log lacks.
  void set_unlogged(bool unlogged) { is_unlogged_ = unlogged; }
  // Takes all the jobs that a scheduler is running, or why it could not be asked.
  void follow_scheduler(Time now, const std::string& source, Result<std::vector<wire::Job>> listed);
  // The same for its hosts in maintenance.
  void follow_maintenance(Time now, const std::string& source, MaintenancePoll poll);
  // For a scheduler that is not asked for them.
  void clear_maintenance(Time now, const std::string& source);
  // Call every second.
  void tick(Time now);

  // What the log has yet to be given.
  std::vector<wire::Record> take_records() { return std::exchange(records_, {}); }
  // The whole state at once, as a Restatement gives it, and a tick. Take the records first.
  std::vector<wire::Record> restate(Time now);

  // Null until the first tick after the agent has enrolled. Good until another is asked for.
  const wire::Plan* plan_for(const std::string& agent) const;
  const PlanShelf& plans() const { return plans_; }
  // The plan, as it is on the wire, for an agent that holds this version. Nothing if that is the
  // newest, or if it must wait for a tick. The agent goes by the topology's name.
  std::optional<std::string> offer_plan(Time now, const std::string& agent, uint64_t held_version);
  const PlanQueue& plans_owed() const { return owed_; }

  std::vector<wire::Burst> take_bursts(Time now, const std::string& agent);
  std::vector<wire::Lookup> take_lookups(const std::string& agent);
  // The agents that have had a new plan, bursts or lookups since the last call, as the topology
  // names them.
  std::vector<std::string> take_news();

  const Topology& topology() const { return topology_; }
  uint64_t topology_version() const { return topology_version_; }
  bool is_cut_off() const { return is_cut_off_; }
  bool sprayed() const { return path_watch_.sprayed(); }
  const PlanControl& control() const { return control_; }
  // Whether every plan has the latest keys.
  bool has_told_keys() const { return with_old_keys_.empty(); }
  const BurstQueue& bursts() const { return bursts_; }
  const LookupQueue& lookups() const { return lookups_; }
  void on_clock_step(Duration step) { registry_.on_clock_step(step); }

  const Registry& registry() const { return registry_; }
  const JobRoster& jobs() const { return jobs_; }
  const MaintenanceRoster& maintenance() const { return maintenance_; }
  const Planner& planner() const { return planner_; }
  const Discovery& discovery() const { return *discovery_; }

 private:
  friend class Restatement;

  Collector(std::shared_ptr<Discovery> discovery, std::optional<Topology> topology,
            const ProbeOptions& probes, PlanControl control, uint64_t seed);

  std::unique_ptr<Collector> hand_over(Time now, Topology topology);
  void restore_plan(Time at, const wire::PlanRecord& plan);
  void note_losses(Time now, const wire::Report& report);
  void note_traces(Time now, std::optional<Time> made_long_ago, wire::Report& report);
  void note_lookup(Time now, DeviceId host, const wire::Trace& trace);
  void note_counters(Time now, wire::Report& report);
  void follow_registry(Time now);
  void gather_arrivals(Time now, std::map<DeviceId, ActiveNics>& hosts);
  void renew_plan(Time now, const std::string& agent);
  void publish_plans(Time now);
  void publish_plan(Time now, const std::string& agent, std::vector<wire::Record>& records);
  void log_paths(Time now, std::vector<wire::PathRecord> paths);
  void log_jobs(Time now);

  std::shared_ptr<Discovery> discovery_;
  ProbeOptions probes_;
  PlanControl control_;
  uint64_t seed_;
  std::shared_ptr<const Topology> shared_topology_;
  const Topology& topology_ = *shared_topology_;
  uint64_t topology_version_;
  Routes routes_;
  Registry registry_;
  SwitchRoster roster_{*discovery_, registry_};
  Lookout lookout_{*discovery_, topology_, registry_};
  Planner planner_;
  LoopPlanner loops_{planner_.pool(), probes_};
  HopReader hop_reader_;
  PathWatch path_watch_;
  PlanShelf plans_;
  PlanQueue owed_{topology_.devices().size()};
  BurstQueue bursts_;
  LookupQueue lookups_{planner_.pool()};
  JobRoster jobs_;
  MaintenanceRoster maintenance_;
  std::set<DeviceId> arrivals_;  // that have yet to be planned for
  Time admitted_at_;
  std::set<DeviceId> with_old_keys_;
  std::set<std::string> news_;
  std::map<std::string, Time> shed_logged_at_;  // by agent
  std::string topology_problem_;
  std::string upkeep_problem_;

  std::optional<Time> last_tick_;
  std::optional<Time> listening_since_;
  Time running_since_;
  bool is_cut_off_ = false;
  bool is_unlogged_ = false;
  bool was_overloaded_ = false;
  bool restoring_same_topology_ = false;
  std::vector<wire::Record> records_;
};

}  // namespace fabricscope::collector
