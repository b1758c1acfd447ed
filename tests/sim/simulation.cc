#include "tests/sim/simulation.h"

#include <algorithm>
#include <ctime>
#include <stdexcept>

#include <google/protobuf/arena.h>
#include <spdlog/spdlog.h>

#include "analyzer/port_plans/port_planning.h"

namespace fabricscope::sim {
namespace {

constexpr Duration kRestateEvery = 10min;
// As much as the collector serves at a time.
constexpr size_t kBatchBytes = 4 << 20;
constexpr double kWarmShare = 0.97;
// A disturbance may take this long to become an incident.
constexpr Duration kNoticedWithin = 2min;

Duration cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000);
}

wire::ProbeKey probe_key() {
  wire::ProbeKey key;
  key.set_secret("0123456789abcdef");
  return key;
}

// Before any member that logs is made.
Topology quietly(Topology topology) {
  spdlog::set_level(spdlog::level::err);
  return topology;
}

}  // namespace

Simulation::Simulation(Topology topology, const Options& options)
    : topology_(quietly(std::move(topology))),
      beginning_(options.beginning),
      dice_(options.seed),
      collector_(topology_, options.probes, probe_key(), dice_.next()),
      world_(topology_, collector_, options.forwarding, options.noise.background_loss, beginning_,
             dice_.fork()),
      noise_(world_, options.noise, dice_.fork()),
      injector_(world_, dice_.fork()) {
  if (!options.counters) return;
  counters_ = std::make_unique<Counters>(world_, collector_, *options.counters, dice_.fork());
  world_.on_outage = [this](const Place& place, bool down) { counters_->set_down(place, down); };
}

Duration Simulation::elapsed() const { return now() - beginning_; }

void Simulation::run_second() {
  Duration lap = cpu_time();
  const auto charge = [&](Duration& account) {
    const Duration before = std::exchange(lap, cpu_time());
    account += lap - before;
  };
  for (Duration into{}; into < 1s; into += kStep) {
    world_.step();
    if (into == Duration()) world_.agents.hear_news();
    charge(cpu_.model);
    world_.agents.hand_over_reports();
    charge(cpu_.collector);
  }
  if (counters_) counters_->run_second();
  charge(cpu_.model);
  const Duration analyzer_before = cpu_.analyzer;

  // The first partition begins with the topology, so nothing is logged before it.
  if (restated_at_) {
    collector_.tick(now());
    append(collector_.take_records());
  }
  if (!restated_at_ || now() - *restated_at_ >= kRestateEvery) {
    restated_at_ = now();
    append(collector_.restate(now()));
  }
  for (const wire::ProbeRequest& it : std::exchange(follow_ups_, {})) request(it);
  charge(cpu_.collector);
  cpu_.collector -= cpu_.analyzer - analyzer_before;
}

void Simulation::append(std::vector<wire::Record> records) {
  // Messages that are joined merge, so a batch is a header and then one record after another.
  wire::LogBatch header;
  header.set_log_id("simulated");
  header.set_head(cursor_ + records.size());
  std::string bytes = header.SerializeAsString();
  wire::LogBatch one;
  wire::Record& record = *one.add_records();
  for (size_t at = 0; at < records.size(); ++at) {
    record.Swap(&records[at]);
    record.set_cursor(++cursor_);
    if (record.has_tick()) last_tick_ = record.tick();
    if (on_record) on_record(record);
    if (!analyzing) continue;
    one.AppendToString(&bytes);
    if (bytes.size() >= kBatchBytes || at + 1 == records.size()) {
      analyze(bytes);
      header.SerializeToString(&bytes);
    }
  }
}

void Simulation::analyze(const std::string& bytes) {
  const auto meter = [&](bool running) {
    if (on_analyzer) on_analyzer(running);
  };
  meter(true);
  const Duration began = cpu_time();
  {
    google::protobuf::Arena arena(analyzer::arena_for_batches());
    auto* batch = google::protobuf::Arena::CreateMessage<wire::LogBatch>(&arena);
    if (!batch->ParseFromString(bytes) || !engine_->apply(*batch)) {
      throw std::runtime_error("the analyzer refused the simulated log");
    }
  }
  {
    const auto follow_up = engine_->take_follow_up();
    const auto resolved = engine_->take_resolved();
    cpu_.analyzer += cpu_time() - began;
    meter(false);
    if (follow_up) follow_ups_.push_back(*follow_up);
    resolved_.insert(resolved_.end(), resolved.begin(), resolved.end());
    meter(true);
  }
  meter(false);
}

Duration Simulation::run_until(const std::function<bool()>& done, Duration limit) {
  const Time start = now();
  while (now() - start < limit && !done()) run_second();
  return now() - start;
}

Result<api::PortPlan> Simulation::plan_ports(const api::PortPlanRequest& request) {
  const auto planning = analyzer::PortPlanning::start(engine_->evidence(), request);
  FABRICSCOPE_TRY(planning);
  engine_->run(*planning);
  run_until([&] { return (*planning)->result().has_value(); }, (*planning)->length() + 2s);
  return (*planning)->result().value_or(fail("the plan outlasted its time"));
}

void Simulation::run_for(Duration duration) {
  run_until([] { return false; }, duration);
}

Duration Simulation::run_until_incident(Duration limit) {
  return run_until([&] { return has_open_incident(); }, limit);
}

Duration Simulation::run_until_resolved(Duration limit) {
  return run_until([&] { return !has_open_incident(); }, limit);
}

bool Simulation::has_open_incident() const {
  const std::vector<api::Incident> incidents = open();
  return std::any_of(incidents.begin(), incidents.end(),
                     [&](const api::Incident& it) { return !is_about_noise(it); });
}

Duration Simulation::warm_up(Duration limit) {
  return run_until([&] { return world_.tracers.traced_share() >= kWarmShare; }, limit);
}

PortId Simulation::port_named(const std::string& name) const {
  const auto port = topology_.port_named(name);
  if (!port) throw std::invalid_argument(port.error().message);
  return *port;
}

Place Simulation::device(const std::string& name) const {
  const auto found = topology_.find_device(name);
  if (!found) throw std::invalid_argument("the topology has no device " + name);
  return Place::device(topology_, *found);
}

DeviceId Simulation::host_named(const std::string& name) const {
  const Place place = device(name);
  if (place.type != Place::Type::kHost) throw std::invalid_argument(name + " is not a host");
  return DeviceId{place.id};
}

void Simulation::drain(const Place& cable) {
  for (const LinkId link : cable.links(topology_)) world_.routing.withdraw(link);
  world_.traffic.reroute();
}

void Simulation::undrain(const Place& cable) {
  for (const LinkId link : cable.links(topology_)) world_.routing.restore(link);
  world_.traffic.reroute();
}

void Simulation::rehash(const Place& device) {
  world_.routing.rehash(DeviceId{device.id});
  world_.traffic.reroute();
}

void Simulation::rehash() {
  for (uint32_t device = 0; device < topology_.devices().size(); ++device) {
    if (!topology_.devices()[device].is_host) world_.routing.rehash(DeviceId{device});
  }
  world_.traffic.reroute();
}

void Simulation::stall_agent(const std::string& host, Duration length) {
  world_.agents.stall(host_named(host), length);
}

void Simulation::hold_reports(const std::string& host, Duration length) {
  world_.agents.hold_reports(host_named(host), length);
}

void Simulation::kill_agent(const std::string& host) {
  world_.agents.stop(host_named(host), false);
}
void Simulation::stop_agent(const std::string& host) { world_.agents.stop(host_named(host), true); }
void Simulation::start_agent(const std::string& host) { world_.agents.start(host_named(host)); }

std::vector<api::Incident> Simulation::all() const {
  std::vector<api::Incident> incidents = resolved_;
  for (api::Incident& incident : open()) incidents.push_back(std::move(incident));
  return incidents;
}

std::vector<std::string> Simulation::verdicts() const {
  std::vector<std::string> verdicts;
  for (const api::Incident& it : all()) {
    if (is_about_noise(it)) continue;
    verdicts.push_back(it.kind() + " " + (it.suspects().empty() ? "?" : it.suspects(0).name()));
  }
  return verdicts;
}

bool Simulation::is_about_noise(const api::Incident& incident) const {
  if (incident.kind() != "host_stall" && incident.kind() != "agent_silent") return false;
  if (incident.suspects().empty()) return false;
  const auto host = topology_.find_device(incident.suspects(0).name());
  const Time detected{std::chrono::seconds(incident.detected_at().seconds())};
  const std::vector<Disturbance>& all = noise_.disturbances();
  return std::any_of(all.rbegin(), all.rend(), [&](const Disturbance& it) {
    return it.host == host && it.from <= detected + 1s && detected <= it.until + kNoticedWithin;
  });
}

}  // namespace fabricscope::sim
