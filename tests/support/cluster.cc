#include "tests/support/cluster.h"

#include <spdlog/spdlog.h>

#include "analyzer/job_paths/job_fabric.h"
#include "analyzer/live_jobs/job_book.h"
#include "analyzer/port_plans/port_planning.h"

namespace fabricscope::testing {
namespace {

constexpr Duration kStep = 20ms;

}  // namespace

Cluster::Cluster(const ClusterOptions& options)
    : topology(options.fabric ? *options.fabric : make_topology(options.clos)),
      network(topology, options.seed),
      options_(options) {
  spdlog::set_level(spdlog::level::err);
  network.rule = options.rule;
  network.hash_seed = options.seed;
  start_collector();
  for (const PortId nic : topology.nics()) {
    const DeviceId device = topology.owner(nic);
    const std::string& name = topology.device(device).name;
    const Duration skew = std::chrono::minutes(static_cast<int>(number(device)) * 7 - 10);
    if (hosts_.try_emplace(name, Host{device, skew}).second) start_agent(name);
  }
}

void Cluster::start_agent(const std::string& name) {
  Host& host = hosts_.at(name);
  host.agent.reset();
  host.agent = std::make_unique<agent::Agent>(
      now_ + host.skew, name, to_micros(now_) / 1000,
      [this, name](const agent::NicChoice& choice) {
        return network.open(port_named(topology, name + ":" + choice.port));
      },
      [this, name](const agent::NicChoice& choice, const IpAddress& home) {
        return segments.open(port_named(topology, name + ":" + choice.port), home);
      });
  if (host.plan.version() != 0) adopt(host, wire::Plan(host.plan));
}

void Cluster::stop_agent(const std::string& name) {
  Host& host = hosts_.at(name);
  host.agent->stop(now_ + host.skew);
  for (wire::Report& report : host.agent->take_reports()) *host.spool.add_reports() = report;
  host.spool.set_sent_at_us(to_micros(now_ + host.skew));
  collector_->ingest(now_, std::exchange(host.spool, {}));
  host.agent.reset();
}

void Cluster::adopt(Host& host, const wire::Plan& plan) {
  host.plan = plan;
  if (on_plan) on_plan(host.plan);
  host.agent->set_plan(now_ + host.skew, host.plan);
  std::vector<agent::NicChoice> choices;
  for (const PortId nic : topology.device(host.device).ports) {
    const std::string& name = topology.port(nic).name;
    if (plan.discovering() || std::any_of(plan.ports().begin(), plan.ports().end(),
                                          [&](const auto& it) { return it.name() == name; }))
      choices.push_back({.port = name, .transport = options_.transport});
  }
  host.agent->set_nics(now_ + host.skew, choices);
}

void Cluster::start_collector() {
  wire::ProbeKey key;
  key.set_secret("0123456789abcdef");
  collector_ = std::make_unique<collector::Collector>(
      options_.plan.value_or(topology), options_.probes, key, options_.seed++, sightings_);
  for (int at = partition_start_; at < log_.records_size(); ++at)
    collector_->restore(log_.records(at));
  begin_partition();
}

void Cluster::begin_partition() {
  sightings_ = collector_->discovery().sightings();
  partition_start_ = log_.records_size();
  append(collector_->restate(now_));
}

void Cluster::survey(const wire::Survey& survey) {
  wire::ReportBatch batch;
  batch.set_sent_at_us(to_micros(now_));
  wire::Report& report = *batch.add_reports();
  report.set_agent("poller");
  *report.add_counters()->add_surveys() = survey;
  collector_->ingest(now_, std::move(batch));
}

void Cluster::declare_job(const std::string& id, const std::string& hosts, bool ended) {
  api::JobDeclaration declaration;
  declaration.set_id(id);
  declaration.add_hosts(hosts);
  declaration.set_ended(ended);
  declare(declaration);
}

void Cluster::report_jobs(const std::string& host, wire::JobReport report) {
  const Duration skew = hosts_.at(host).skew;
  report.set_agent(host);
  report.set_at_us(to_micros(now_ + skew));
  report.set_sent_at_us(report.at_us());
  report.set_following_since_us(to_micros(kStart + skew));
  for (wire::LogEvent& event : *report.mutable_events()) event.set_at_us(report.at_us());
  collector_->ingest_jobs(now_, std::move(report));
}

const api::JobNetwork& Cluster::network_of(const std::string& job) const {
  return engine_->job_fabric().network_of(evidence().jobs().jobs().at(job));
}

api::JobNetwork Cluster::examine(const std::string& job) const {
  return engine_->job_fabric().examine(evidence(), evidence().jobs().jobs().at(job));
}

void Cluster::restart_analyzer() {
  engine_ = std::make_unique<analyzer::Engine>(engine_->progress());
  engine_->apply(log_);
}

void Cluster::roll_back_log(int records) {
  log_.mutable_records()->DeleteSubrange(records, log_.records_size() - records);
  log_.set_head(records);
  if (!engine_->apply(log_)) engine_->apply(log_);
}

void Cluster::change_topology(Topology planned) {
  options_.plan = std::move(planned);
  start_collector();
}

void Cluster::append(std::vector<wire::Record> records) {
  wire::LogBatch batch;
  for (wire::Record& record : records) {
    record.set_cursor(log_.records_size() + 1);
    *log_.add_records() = record;
    *batch.add_records() = std::move(record);
  }
  log_.set_head(log_.records_size());
  batch.set_head(log_.head());
  engine_->apply(batch);
  for (api::Incident& incident : engine_->take_resolved()) resolved_.push_back(std::move(incident));
}

void Cluster::fetch_plan(Host& host) {
  const wire::Plan* plan = collector_->plan_for(topology.device(host.device).name);
  if (plan != nullptr && plan->version() != host.plan.version()) adopt(host, *plan);
}

void Cluster::talk_to_collector(Host& host) {
  for (wire::Report& report : host.agent->take_reports()) {
    if (on_report) on_report(report);
    *host.spool.add_reports() = std::move(report);
  }
  if (!collector_ || host.cut_off) return;
  if (now_.time_since_epoch() % 500ms == Duration()) {
    wire::Registration registration = host.agent->registration();
    if (options_.labels.contains(registration.agent()))
      registration.add_labels(options_.labels.at(registration.agent()));
    if (on_registration) on_registration(registration);
    must(collector_->enrol(now_, registration));
    fetch_plan(host);
  }
  if (host.spool.reports().empty()) return;
  host.spool.set_sent_at_us(to_micros(now_ + host.skew));
  collector_->ingest(now_, std::exchange(host.spool, {}));
}

void Cluster::step() {
  now_ += kStep;
  for (bool first = true, busy = true; std::exchange(busy, false); first = false) {
    for (auto& [name, host] : hosts_) {
      if (!host.agent || host.frozen || !(first || network.has_mail(host.device))) continue;
      host.agent->run(now_ + host.skew);
      busy = true;
    }
  }
  for (auto& [name, host] : hosts_) {
    if (host.agent && !host.frozen) talk_to_collector(host);
  }
  if (!collector_ || now_.time_since_epoch() % 1s != Duration()) return;
  collector_->tick(now_);
  append(collector_->take_records());
  const auto asked = engine_->take_follow_up();
  request(asked && options_.follow_up ? *asked : wire::ProbeRequest());
  if (auto next = options_.plan ? collector_->follow_discovery(now_) : nullptr) {
    collector_ = std::move(next);
    begin_partition();
  }
}

void Cluster::request(const wire::ProbeRequest& request) {
  collector_->request(now_, request);
  pass_on_news();
}

void Cluster::pass_on_news() {
  for (const std::string& name : collector_->take_news()) {
    Host& host = hosts_.at(name);
    if (!host.agent || host.frozen || host.cut_off) continue;
    fetch_plan(host);
    host.agent->add_bursts(now_ + host.skew, collector_->take_bursts(now_, name));
    host.agent->add_lookups(now_ + host.skew, collector_->take_lookups(name));
  }
}

Duration Cluster::run_until(const std::function<bool()>& done, Duration limit) {
  const Time start = now_;
  while (now_ - start < limit && !(now_.time_since_epoch() % 1s == Duration() && done())) step();
  return now_ - start;
}

Result<api::PortPlan> Cluster::plan_ports(const api::PortPlanRequest& request) {
  const auto planning = analyzer::PortPlanning::start(evidence(), request);
  FABRICSCOPE_TRY(planning);
  engine_->run(*planning);
  run_until([&] { return (*planning)->result().has_value(); }, (*planning)->length() + 2s);
  return (*planning)->result().value_or(fail("the plan outlasted its time"));
}

void Cluster::run_for(Duration duration) {
  run_until([] { return false; }, duration);
}

Duration Cluster::run_until_incident(Duration limit) {
  return run_until([&] { return !open().empty(); }, limit);
}

Duration Cluster::run_until_resolved(Duration limit) {
  return run_until([&] { return open().empty(); }, limit);
}

void Cluster::break_link(const std::string& port, double loss) {
  network.losses[link_from(topology, port)] = [loss](const Network::Packet&) { return loss; };
}

void Cluster::break_switch(const std::string& name, double loss) {
  for (const PortId port : topology.device(topology.find_device(name).value()).ports) {
    break_link(topology.port_name(far_end(port)), loss);
  }
}

std::vector<api::Incident> Cluster::all() const {
  std::vector<api::Incident> incidents = resolved_;
  for (api::Incident& incident : open()) incidents.push_back(std::move(incident));
  return incidents;
}

std::vector<std::string> Cluster::verdicts() const {
  std::vector<std::string> verdicts;
  for (const api::Incident& it : all()) verdicts.push_back(it.kind() + " " + it.suspects(0).name());
  return verdicts;
}

}  // namespace fabricscope::testing
