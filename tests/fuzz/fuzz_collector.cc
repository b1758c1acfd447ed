// A collector, under a script of edited registrations, reports, declarations and requests. Each
// passes the check that the service makes first.

#include "agent/agent.h"
#include "collector/collector.h"
#include "common/counters/vocabulary.h"
#include "proto/jobs.pb.h"
#include "tests/fuzz/targets.h"
#include "tests/support/fabrics.h"

namespace fabricscope::fuzz {
namespace {

using collector::Collector;

constexpr testing::Clos kSmallFabric{.hosts = 2, .rails = 1, .cables = 1};

Topology with_segments(const Topology& topology) {
  wire::Topology message = topology.to_message();
  message.set_segment_block(IpAddress::parse("fcbb:bb00::").value_or(IpAddress()).bytes());
  uint32_t segment = 1;
  for (wire::Topology::Device& it : *message.mutable_devices()) it.set_segment(++segment);
  for (wire::Topology::Cable& it : *message.mutable_cables()) {
    if (message.devices(static_cast<int>(it.a().device())).is_host())
      it.mutable_a()->set_segment(1);
  }
  return Topology::from_message(message).value_or(topology);
}

class CollectorRun {
 public:
  CollectorRun(std::string_view input, const std::function<void(const wire::LogBatch&)>& on_log)
      : script_(input), on_log_(on_log) {
    // With no topology file, all is discovered from what agents say.
    const auto kind = script_.below(4);
    if (kind == 2) file_ = with_segments(file_);
    if (kind == 3) {
      file_ = Topology();
      file_.mark_discovered();
    }
    start();
    for (const PortId nic : fabric_.nics()) enrol(registration_of(nic));
    tick(1s);
  }

  Reached run() {
    while (!script_.ended()) step();
    tick(1s);
    return reached_;
  }

 private:
  void step() {
    const uint8_t choice = script_.byte();
    const PortId nic = fabric_.nics()[choice / 16 % 2];
    switch (choice % 16) {
      case 0:
        return enrol(edited(registration_of(nic)));
      case 1:
        return ingest_jobs(edited(job_report_of(nic)));
      case 2:
        return declare();
      case 3:
        return request(nic);
      case 4:
        return start();
      case 5:
        return tick(choice / 16 * 10s + 1s);
      case 6:
      case 7:
      case 8:
        return tick(1s);
      default:
        return ingest(edited(batch_of(nic)));
    }
  }

  template <class Message>
  Message edited(Message message) {
    script_.edit(message, 4);
    return message;
  }

  const std::string& host_of(PortId nic) const { return fabric_.device(fabric_.owner(nic)).name; }
  std::string address_at(PortId port) const {
    return fabric_.port(port).address.value_or(IpAddress()).bytes();
  }

  wire::Registration registration_of(PortId port) const {
    wire::Registration registration;
    registration.set_agent(host_of(port));
    registration.set_epoch(1);
    registration.add_switches("leaf-0");
    wire::Nic& nic = *registration.add_nics();
    nic.set_port("eth0");
    nic.set_transport(wire::TRANSPORT_UDP);
    nic.set_max_payload_bytes(1400);
    nic.mutable_endpoint()->set_address(address_at(port));
    nic.mutable_endpoint()->set_udp_port(7413);
    nic.mutable_endpoint()->set_epoch(1);
    nic.mutable_source_ports()->set_rule(wire::SourcePorts::RULE_SOCKET);
    nic.mutable_source_ports()->set_first(61000);
    nic.mutable_source_ports()->set_last(65535);
    return registration;
  }

  void add_probes(PortId nic, const wire::Plan& plan, wire::Report& report) {
    report.set_plan_version(plan.version());
    for (int flow = 0; flow < plan.probed_size(); ++flow) {
      for (int size = 0; size < plan.sizes_size(); ++size) report.add_delivered(10);
      report.add_network_rtt_ns(9'000);
      report.add_host_delay_ns(20'000);
    }
    for (const wire::Plan::Loops& loops : plan.loops()) {
      wire::LoopReport& it = *report.add_loops();
      it.set_topology_version(plan.topology_version());
      it.set_nic(loops.nic());
      *it.mutable_uplinks() = loops.uplinks();
      for (int loop = 0; loop < loops.paths_size(); ++loop) {
        it.add_lost(script_.byte() / 32);
        it.add_streaks(it.lost(loop));
        it.add_delivered(7 - it.lost(loop));
      }
    }
    if (plan.probed().empty()) return;
    const int flow = static_cast<int>(script_.byte() % plan.probed_size());
    wire::FlowTrouble& trouble = *report.add_troubles();
    trouble.set_index(flow);
    trouble.add_lost()->set_fate(wire::LostProbe::FATE_PROBE_LOST);
    report.add_receipts()->set_flow(plan.probed(flow).id());
    wire::Trace& trace = *report.add_traces();
    trace.set_flow(plan.probed(flow).id());
    trace.set_whole(true);
    // Up by the leaf's first uplink, and down from that spine to the other leaf.
    const PortId up = fabric_.device(fabric_.owner(far_end(nic))).ports[1];
    const std::vector<PortId>& of_spine = fabric_.device(fabric_.owner(far_end(up))).ports;
    for (const PortId out : {nic, up, of_spine[of_spine[0] == far_end(up) ? 1 : 0]})
      trace.add_hops(address_at(far_end(out)));
  }

  void add_counters(PortId nic, wire::Report& report) const {
    wire::CounterReport& counters = *report.add_counters();
    counters.set_source("nic");
    wire::PortPeriod& period = *counters.add_ports();
    period.set_port("eth0");
    period.set_from_us(report.start_us());
    period.set_to_us(report.end_us());
    period.set_counted(0xffff);
    period.add_keys(MetricKey(Metric::RX_CRC_ERRORS).code());
    period.add_counts(5);
    period.mutable_state()->add_keys(MetricKey(Metric::UP).code());
    period.mutable_state()->add_levels(1);
    wire::Survey& survey = *counters.add_surveys();
    survey.set_device(host_of(nic));
    survey.set_is_host(true);
    wire::Survey::Port& port = *survey.add_ports();
    port.set_name("eth0");
    port.mutable_neighbour()->set_device(host_of(far_end(nic)));
    port.mutable_neighbour()->add_port_names("swp1");
    port.mutable_neighbour()->set_is_switch(true);
  }

  wire::ReportBatch batch_of(PortId nic) {
    wire::ReportBatch batch;
    batch.set_sent_at_us(to_micros(now_));
    wire::Report& report = *batch.add_reports();
    report.set_agent(host_of(nic));
    report.set_epoch(1);
    report.set_sequence(++reports_);
    report.set_start_us(to_micros(now_ - 1s));
    report.set_end_us(to_micros(now_));
    report.add_nics()->set_listening_since_us(to_micros(kNow));
    if (const wire::Plan* plan = collector_->plan_for(host_of(nic))) add_probes(nic, *plan, report);
    add_counters(nic, report);
    return batch;
  }

  wire::JobReport job_report_of(PortId nic) {
    wire::JobReport report;
    report.set_agent(host_of(nic));
    report.set_at_us(to_micros(now_));
    report.set_sent_at_us(to_micros(now_));
    wire::ProcessReport& process = *report.add_processes();
    process.set_job("7");
    process.set_pid(100);
    process.set_state(wire::ProcessReport::STATE_RUNNING);
    wire::Timings& timings = *process.add_timings();
    timings.set_type("AllReduce");
    timings.set_rank(number(fabric_.owner(nic)));
    timings.set_ranks(2);
    timings.add_sequences((now_ - kNow) / 1s);
    timings.add_bytes(1 << 20);
    timings.add_durations_us(900);
    timings.add_ages_ms(1);
    return report;
  }

  void enrol(const wire::Registration& registration) {
    if (!collector::registration_problem(registration))
      accepted(collector_->enrol(now_, registration), "registration", reached_);
  }

  void ingest(wire::ReportBatch batch) {
    if (collector::batch_problem(batch)) return;
    reached_.insert("batch");
    collector_->ingest(now_, std::move(batch));
  }

  void ingest_jobs(wire::JobReport report) {
    if (collector::job_report_problem(report)) return;
    reached_.insert("job report");
    collector_->ingest_jobs(now_, std::move(report));
  }

  void declare() {
    api::JobDeclaration declaration;
    declaration.set_id("7");
    declaration.add_hosts("gpu-[01-02]");
    accepted(collector_->declare(now_, edited(declaration)), "declaration", reached_);
  }

  void request(PortId nic) {
    wire::ProbeRequest asked;
    if (const wire::Plan* plan = collector_->plan_for(host_of(nic));
        plan != nullptr && !plan->probed().empty()) {
      asked.add_bursts()->set_flow(plan->probed(0).id());
      asked.mutable_bursts(0)->set_probes(100);
    }
    asked = edited(asked);
    if (collector::request_problem(asked, collector_->topology())) return;
    reached_.insert("request");
    collector_->request(now_, asked);
  }

  // From the last partition of the log, as after a crash.
  void start() {
    wire::ProbeKey key;
    key.set_secret("0123456789abcdef");
    const auto sightings = collector_ ? collector_->discovery().sightings() : stored::Sightings();
    require_sendable(sightings);
    collector_ = std::make_unique<Collector>(file_, collector::ProbeOptions(), key, 1, sightings);
    for (const wire::Record& record : partition_) collector_->restore(record);
    begin_partition();
  }

  void begin_partition() {
    partition_.clear();
    append(collector_->restate(now_));
  }

  void append(std::vector<wire::Record> records) {
    wire::LogBatch batch;
    for (wire::Record& record : records) {
      record.set_cursor(++cursor_);
      if (record.has_path()) reached_.insert("path");
      if (record.has_topology()) {
        const auto topology = Topology::from_message(record.topology());
        require(topology.has_value(), "the analyzer can read a logged topology",
                topology ? "" : topology.error().message);
      }
      *batch.add_records() = record;
      partition_.push_back(std::move(record));
    }
    batch.set_head(cursor_);
    require_sendable(batch);
    on_log_(batch);
  }

  void tick(Duration after) {
    collector_->tick(now_ += after);
    append(collector_->take_records());
    for (const std::string& agent : collector_->take_news()) {
      const wire::Plan* plan = collector_->plan_for(agent);
      const auto problem = plan != nullptr ? agent::plan_problem(*plan) : std::nullopt;
      require(!problem, "an agent can follow its plan", problem.value_or(""));
      collector_->take_bursts(now_, agent);
      collector_->take_lookups(agent);
    }
    if (auto next = collector_->follow_discovery(now_)) {
      collector_ = std::move(next);
      begin_partition();
    }
  }

  Script script_;
  const std::function<void(const wire::LogBatch&)>& on_log_;
  Reached reached_;
  const Topology fabric_ = testing::make_topology(kSmallFabric);
  Topology file_ = fabric_;
  std::unique_ptr<Collector> collector_;
  std::vector<wire::Record> partition_;
  Time now_ = kNow;
  uint64_t reports_ = 0;
  uint64_t cursor_ = 0;
};

}  // namespace

Reached drive_collector(std::string_view input,
                        const std::function<void(const wire::LogBatch&)>& on_log) {
  return CollectorRun(input, on_log).run();
}

Reached fuzz_collector(std::string_view input) {
  return drive_collector(input, [](const wire::LogBatch& /*batch*/) {});
}

}  // namespace fabricscope::fuzz
