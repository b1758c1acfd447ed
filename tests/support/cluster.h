#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "analyzer/engine.h"
#include "collector/collector.h"
#include "proto/jobs.pb.h"
#include "proto/port_plan.pb.h"
#include "tests/support/fabrics.h"
#include "tests/support/network.h"
#include "tests/support/scratch.h"
#include "tests/support/segment_network.h"

namespace fabricscope::testing {

struct ClusterOptions {
  Clos clos;
  wire::SourcePorts::Rule rule = wire::SourcePorts::RULE_SOCKET;
  uint64_t seed = 1;
  collector::ProbeOptions probes;
  bool follow_up = true;           // whether the analyzer's requests reach the collector
  std::optional<Topology> fabric;  // in place of `clos`
  // What the collector is given in place of the true fabric. It then follows its discoveries.
  std::optional<Topology> plan;
  std::map<std::string, std::string> labels;        // by host
  wire::Transport transport = wire::TRANSPORT_UDP;  // that agents register
};

// The logic of the agents, the collector and the analyzer, joined in virtual time by a Network.
// Every host's clock is off by a different number of minutes.
class Cluster {
 public:
  explicit Cluster(const ClusterOptions& options = {});

  void run_for(Duration duration);
  // Runs until an incident is open, or none is. Returns how long it took, or `limit`.
  Duration run_until_incident(Duration limit);
  Duration run_until_resolved(Duration limit);

  // `port` is where the link starts.
  void break_link(const std::string& port, double loss);
  void break_switch(const std::string& name, double loss);
  void heal() { network.losses.clear(); }

  void start_agent(const std::string& name);
  void stop_agent(const std::string& name);
  void kill_agent(const std::string& name) { hosts_.at(name).agent.reset(); }
  void freeze_agent(const std::string& name, bool frozen) { hosts_.at(name).frozen = frozen; }
  void cut_off_agent(const std::string& name, bool cut) { hosts_.at(name).cut_off = cut; }
  void start_collector();
  void kill_collector() { collector_.reset(); }
  void restart_analyzer();
  // The analyzer finds the log cut back to so many records, and reads it again.
  void roll_back_log(int records);
  // The collector starts again with this topology.
  void change_topology(Topology planned);
  void set_control(const stored::ProbeControl& control) { collector_->set_control(now_, control); }
  // As if a poller had sent it.
  void survey(const wire::Survey& survey);
  // As if the analyzer had asked.
  void request(const wire::ProbeRequest& request);

  // Runs until the analyzer has its answer.
  Result<api::PortPlan> plan_ports(const api::PortPlanRequest& request);

  // Hosts may be a Slurm host list.
  void declare_job(const std::string& id, const std::string& hosts, bool ended = false);
  void declare(const api::JobDeclaration& job) { must(collector_->declare(now_, job)); }
  // As if that host's agent had just cut it. This sets its name and its times.
  void report_jobs(const std::string& host, wire::JobReport report);

  Time now() const { return now_; }
  const collector::Collector& collector() const { return *collector_; }
  analyzer::Engine& engine() { return *engine_; }
  const analyzer::Evidence& evidence() const { return engine_->evidence(); }
  // Whether it is the network, for a job that the analyzer knows.
  const api::JobNetwork& network_of(const std::string& job) const;
  api::JobNetwork examine(const std::string& job) const;
  const wire::LogBatch& log() const { return log_; }
  std::vector<api::Incident> open() const { return engine_->tracker().open(); }
  // Resolved ones first.
  std::vector<api::Incident> all() const;
  // "packet_loss leaf-0:swp49->spine-0:swp1" for each of `all`.
  std::vector<std::string> verdicts() const;

  const Topology topology;
  Network network;
  SegmentNetwork segments{
      topology, [this](LinkId link, size_t size) { return network.drops(link, {.size = size}); }};
  // May add to each report as it leaves its agent, as a reader of counters does.
  std::function<void(wire::Report&)> on_report;
  // The same for each registration, and each plan as it reaches its agent.
  std::function<void(wire::Registration&)> on_registration;
  std::function<void(wire::Plan&)> on_plan;

 private:
  struct Host {
    DeviceId device;
    Duration skew;
    std::unique_ptr<agent::Agent> agent;
    wire::Plan plan;  // as on its disk
    wire::ReportBatch spool;
    bool frozen = false;
    bool cut_off = false;
  };

  Duration run_until(const std::function<bool()>& done, Duration limit);
  void step();
  void adopt(Host& host, const wire::Plan& plan);
  void fetch_plan(Host& host);
  void talk_to_collector(Host& host);
  void pass_on_news();
  void begin_partition();
  void append(std::vector<wire::Record> records);

  ClusterOptions options_;
  stored::Sightings sightings_;  // as in the store
  Time now_ = kStart;
  std::map<std::string, Host> hosts_;
  std::unique_ptr<collector::Collector> collector_;
  wire::LogBatch log_;
  int partition_start_ = 0;
  std::unique_ptr<analyzer::Engine> engine_ = std::make_unique<analyzer::Engine>();
  std::vector<api::Incident> resolved_;
};

}  // namespace fabricscope::testing
