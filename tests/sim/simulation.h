#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analyzer/engine.h"
#include "proto/port_plan.pb.h"
#include "tests/sim/counters.h"
#include "tests/sim/fabrics.h"
#include "tests/sim/injector.h"
#include "tests/sim/noise.h"

namespace fabricscope::sim {

// When a simulation starts: some time in 2026.
inline constexpr Time kBeginning = from_micros(1'790'000'000'000'000);

struct Options {
  Fabric fabric;
  uint64_t seed = 1;
  Noise noise;
  Forwarding forwarding;
  collector::ProbeOptions probes;
  // Without these no counter is read.
  std::optional<CounterOptions> counters;
  Time beginning = kBeginning;
};

// CPU time so far, by who spent it.
struct CpuCosts {
  Duration analyzer{};   // parsing the log included
  Duration collector{};  // writing the log included
  Duration model{};
};

// The shipped collector and analyzer in seeded virtual time, on a modelled fabric with modelled
// agents. It advances in whole seconds.
//
//   Simulation sim({.fabric = {Shape::kThreeTier, 256}, .seed = 7});
//   sim.warm_up();
//   sim.inject({.at = sim.link("leaf-0:swp9"), .loss = 0.01});
//   EXPECT_LT(sim.run_until_incident(60s), 10s);
//   EXPECT_THAT(sim.verdicts(), ElementsAre("packet_loss leaf-0:swp9->spine-0:swp1"));
class Simulation {
 public:
  explicit Simulation(const Options& options = {}) : Simulation(build(options.fabric), options) {}
  // On any topology whose ports all have addresses; `options.fabric` is not used.
  Simulation(Topology topology, const Options& options);

  void run_for(Duration duration);
  // These return how long it took, or `limit`. Incidents that are about noise do not count.
  Duration run_until(const std::function<bool()>& done, Duration limit);
  Duration run_until_incident(Duration limit);
  Duration run_until_resolved(Duration limit);
  // Until 97% of the legs have been traced.
  Duration warm_up(Duration limit = 30min);

  // Places by name, such as "leaf-0:swp9", which is where a link starts. They throw for a name that
  // the topology lacks.
  Place link(const std::string& port) const { return Place::link(link_from(port_named(port))); }
  Place cable(const std::string& port) const { return Place::cable(link_from(port_named(port))); }
  Place nic(const std::string& port) const { return Place::nic(port_named(port)); }
  Place device(const std::string& name) const;
  std::string name(const Place& place) const { return place.name(topology_); }

  FaultId inject(const Fault& fault) { return injector_.inject(fault); }
  void heal(FaultId fault) { injector_.heal(fault); }
  void heal() { injector_.heal_all(); }

  // Rerouting that loses no packet, and leaves traced paths stale.
  void drain(const Place& cable);
  void undrain(const Place& cable);
  void rehash(const Place& device);
  void rehash();
  void reroute(const std::function<void(Routing&)>& change) {
    change(world_.routing);
    world_.traffic.reroute();
  }

  void stall_agent(const std::string& host, Duration length);
  void hold_reports(const std::string& host, Duration length);
  void kill_agent(const std::string& host);
  void stop_agent(const std::string& host);
  void start_agent(const std::string& host);

  // Requires `Options::counters`.
  Counters& counters() { return *counters_; }
  PortId port_named(const std::string& name) const;

  // What an operator's check would ask of the collector.
  void request(const wire::ProbeRequest& request) { collector_.request(now(), request); }

  // Runs until the analyzer has its answer.
  Result<api::PortPlan> plan_ports(const api::PortPlanRequest& request);
  Result<> declare(const api::JobDeclaration& job) { return collector_.declare(now(), job); }
  // The way that a job's packets would take now.
  Route route(PortId from, PortId to, uint32_t source_port) {
    return world_.routing.route(from, to,
                                LiveFlow::tuple_of(from, to, static_cast<uint16_t>(source_port)));
  }

  // What an agent would say of the jobs on its host, which are not modelled.
  void report_jobs(const wire::JobReport& report) { collector_.ingest_jobs(now(), report); }

  std::vector<api::Incident> open() const { return engine_->tracker().open(); }
  const std::vector<api::Incident>& resolved() const { return resolved_; }
  // Resolved ones first.
  std::vector<api::Incident> all() const;
  // "packet_loss leaf-0:swp9->spine-0:swp1" for each of `all` that is not `is_about_noise`.
  std::vector<std::string> verdicts() const;
  // Whether it tells of a stall or a silence that noise really caused.
  bool is_about_noise(const api::Incident& incident) const;

  Time now() const { return world_.now(); }
  Duration elapsed() const;
  const Topology& topology() const { return topology_; }
  const collector::Collector& collector() const { return collector_; }
  collector::Collector& collector() { return collector_; }
  const analyzer::Engine& engine() const { return *engine_; }
  analyzer::Engine& engine() { return *engine_; }
  // The ground truth.
  const World& world() const { return world_; }
  const std::vector<Disturbance>& disturbances() const { return noise_.disturbances(); }
  const CpuCosts& cpu() const { return cpu_; }
  const wire::Tick& last_tick() const { return last_tick_; }

  // Sees every record of the log from now on.
  std::function<void(const wire::Record&)> on_record;
  // Called with true before the analyzer runs and with false after, to meter it. All that it
  // allocates in between is freed in between too, or is its own.
  std::function<void(bool)> on_analyzer;
  // Without the analyzer there are no incidents and no follow-up, but the log is the same
  // otherwise.
  bool analyzing = true;

 private:
  DeviceId host_named(const std::string& name) const;
  bool has_open_incident() const;
  void run_second();
  void append(std::vector<wire::Record> records);
  void analyze(const std::string& bytes);

  Topology topology_;
  Time beginning_;
  Dice dice_;
  collector::Collector collector_;
  World world_;
  NoiseMaker noise_;
  Injector injector_;
  std::unique_ptr<Counters> counters_;
  std::unique_ptr<analyzer::Engine> engine_ = std::make_unique<analyzer::Engine>();
  std::optional<Time> restated_at_;
  uint64_t cursor_ = 0;
  wire::Tick last_tick_;
  std::vector<wire::ProbeRequest> follow_ups_;
  std::vector<api::Incident> resolved_;
  CpuCosts cpu_;
};

}  // namespace fabricscope::sim
