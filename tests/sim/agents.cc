#include "tests/sim/agents.h"

#include <algorithm>
#include <stdexcept>

namespace fabricscope::sim {
namespace {

constexpr Duration kRoutineReport = 10s;
constexpr Duration kUrgentReport = 1s;
constexpr Duration kNoticeNicAfter = 300ms;
// As long as a probe's timeout; an agent overlooks shorter ones.
constexpr Duration kShortestStall = 500ms;
constexpr Duration kLargestSkew = 5min;
constexpr int kOpeningBits = 20;
constexpr uint32_t kFirstQueuePair = 2;
constexpr uint32_t kQueuePairs = 1 << 23;
constexpr uint32_t kFirstRocePort = 49152;
constexpr uint32_t kLastRocePort = 65535;

wire::Nic::Trouble trouble_of(const Nic& nic) {
  if (nic.no_carrier > 0) return wire::Nic::TROUBLE_LINK_DOWN;
  return nic.no_gid > 0 ? wire::Nic::TROUBLE_MISCONFIGURED : wire::Nic::TROUBLE_UNSPECIFIED;
}

}  // namespace

Agents::Agents(const Topology& topology, collector::Collector& collector, Agenda& agenda,
               Machines& machines, Traffic& traffic, Tracers& tracers, Dice dice)
    : topology_(topology),
      collector_(collector),
      agenda_(agenda),
      machines_(machines),
      traffic_(traffic),
      tracers_(tracers),
      dice_(dice) {
  machines.nic_of_port.resize(topology.link_count());
  machines.host_of_device.resize(topology.devices().size());
  for (uint32_t device = 0; device < topology.devices().size(); ++device) {
    if (!topology.devices()[device].is_host) continue;
    const auto position = static_cast<uint32_t>(machines.hosts.size());
    machines.host_of_device[device] = position;
    Host& host = machines.hosts.emplace_back();
    host.device = DeviceId{device};
    host.skew = dice_.between(-kLargestSkew, kLargestSkew);
    host.delay_ns = static_cast<uint32_t>(dice_.between(8'000, 25'000));
    for (const PortId port : topology.devices()[device].ports) {
      host.nics.push_back(static_cast<uint32_t>(machines.nics.size()));
      machines.nic_of_port[index(port)] = host.nics.back();
      machines.nics.push_back({port, position});
    }
  }
  machines.clocks.resize(machines.hosts.size());
  machines.sends.resize(machines.nics.size());
  for (uint32_t host = 0; host < machines.hosts.size(); ++host) boot(host);
}

void Agents::boot(uint32_t host) {
  Host& it = machines_.hosts[host];
  it.epoch = std::max<uint64_t>(it.epoch + 1, to_micros(now() + it.skew) / 1000);
  it.reports = 0;
  it.period.Clear();
  begin_period(host);
  for (const uint32_t nic : it.nics) {
    machines_.nics[nic].trouble = trouble_of(machines_.nics[nic]);
    if (machines_.nics[nic].trouble == wire::Nic::TROUBLE_UNSPECIFIED) open(nic);
  }
  enrol(it);
  deliver(it);
  fetch_plan(host);
}

void Agents::open(uint32_t nic) {
  Nic& it = machines_.nics[nic];
  Host& host = machines_.hosts[it.host];
  it.open = true;
  it.epoch = (host.epoch << kOpeningBits) + ++host.openings;
  ++it.vouch;
  it.listening_since = now() - kBeat;
  it.queued = it.refused = it.overruns = it.burst_probes = machines_.sends[nic] = 0;
  it.receipts.clear();
  traffic_.reopen(nic);
  tracers_.forget(nic);
}

void Agents::enrol(const Host& host) {
  wire::Registration registration;
  registration.set_agent(name_of(host));
  registration.set_epoch(host.epoch);
  registration.set_software_version("simulated");
  for (const uint32_t nic : host.nics) {
    const Nic& it = machines_.nics[nic];
    const Port& port = topology_.port(it.port);
    wire::Nic& entry = *registration.add_nics();
    entry.set_port(port.name);
    entry.set_transport(wire::TRANSPORT_ROCE);
    entry.set_traffic_class(kTrafficClass);
    entry.set_trouble(it.trouble);
    if (!it.open) {
      entry.set_problem(it.trouble == wire::Nic::TROUBLE_LINK_DOWN ? "it has no carrier"
                                                                   : "it has no RoCEv2 GID");
      continue;
    }
    entry.mutable_endpoint()->set_address(port.address.value().bytes());
    entry.mutable_endpoint()->set_queue_pair(kFirstQueuePair + it.fingerprint() % kQueuePairs);
    entry.mutable_endpoint()->set_epoch(it.epoch);
    entry.mutable_source_ports()->set_rule(wire::SourcePorts::RULE_FLOW_LABEL);
    entry.mutable_source_ports()->set_first(kFirstRocePort);
    entry.mutable_source_ports()->set_last(kLastRocePort);
    entry.set_max_payload_bytes(it.max_payload_bytes);
  }
  if (const auto enrolled = collector_.enrol(now(), registration); !enrolled) {
    throw std::runtime_error(enrolled.error().message);
  }
}

void Agents::hear_news() {
  std::array<boost::unordered_flat_map<uint32_t, uint32_t>, 2> by_nic;
  uint32_t in_all = 0;
  for (const std::string& name : collector_.take_news()) {
    const auto device = topology_.find_device(name);
    if (!device) continue;  // a poller
    const uint32_t host = machines_.host_of_device[index(*device)];
    if (!machines_.hosts[host].awake()) continue;
    fetch_plan(host);
    for (const wire::Lookup& it : collector_.take_lookups(name))
      tracers_.look_up(topology_.find_port(*device, it.port()).value(), it);
    for (const wire::Burst& burst : collector_.take_bursts(now(), name)) {
      const LiveFlow* flow = traffic_.burst(host, burst);
      if (flow == nullptr) continue;
      const bool begins = std::exchange(machines_.hosts[host].bursts_until, now() + 1s) < now();
      if (begins && now() >= machines_.clocks[host].urgent_from) cut_report(host);
      const uint32_t sent = by_nic[0][flow->senders[0]] += burst.probes();
      const uint32_t answered = by_nic[1][flow->senders[1]] += burst.probes();
      in_all += burst.probes();
      burst_peaks_ = {std::max(burst_peaks_.sent_by_nic, sent),
                      std::max(burst_peaks_.answered_by_nic, answered),
                      std::max(burst_peaks_.in_all, in_all)};
    }
  }
}

void Agents::fetch_plan(uint32_t host) {
  const Host& it = machines_.hosts[host];
  const wire::Plan* plan = collector_.plan_for(name_of(it));
  if (plan == nullptr || plan->version() == it.plan_version) return;
  const bool first = it.plan_version == 0;
  cut_report(host);
  adopt(host, *plan);
  // Real agents do not all start at one instant.
  if (first)
    machines_.clocks[host].routine_at = now() + dice_.between(kUrgentReport, kRoutineReport);
}

void Agents::adopt(uint32_t host, const wire::Plan& plan) {
  Host& it = machines_.hosts[host];
  it.plan_version = plan.version();
  traffic_.configure(plan);
  std::vector<std::vector<Tracers::Target>> targets(it.nics.size());
  for (const uint8_t leg : {uint8_t{0}, uint8_t{1}}) {
    std::vector<uint32_t>& slots = leg == 0 ? it.probed : it.answered;
    std::vector<uint32_t> before = std::exchange(slots, {});
    for (const wire::Plan::Flow& flow : leg == 0 ? plan.probed() : plan.answered()) {
      slots.push_back(traffic_.plan(it.nics.at(flow.port()), leg, flow));
      if (flow.switches() == 0 || flow.source_port() == 0) continue;
      targets[flow.port()].push_back({flow.id(), slots.back(), flow.trace_serial(), leg,
                                      static_cast<uint8_t>(flow.switches())});
    }
    std::vector<uint32_t> kept = slots;
    std::sort(kept.begin(), kept.end());
    for (const uint32_t slot : before) {
      if (!std::binary_search(kept.begin(), kept.end(), slot)) traffic_.unplan(slot, leg);
    }
  }
  for (size_t port = 0; port < it.nics.size(); ++port) {
    tracers_.set_targets(it.nics[port], targets[port], Duration(plan.trace_interval_us()));
  }
}

void Agents::send_due_reports() {
  for (uint32_t host = 0; host < machines_.clocks.size(); ++host) {
    ReportClock& clock = machines_.clocks[host];
    const bool urgent = std::exchange(clock.hurried, false) || clock.has_news;
    if (now() >= (urgent ? clock.urgent_from : clock.routine_at) && machines_.hosts[host].awake()) {
      cut_report(host);
    }
  }
}

void Agents::begin_period(uint32_t host) {
  machines_.hosts[host].period_start = now();
  machines_.hosts[host].first_traces = 0;
  machines_.clocks[host] = {now() + kUrgentReport, now() + kRoutineReport};
}

void Agents::cut_report(uint32_t host) {
  Host& it = machines_.hosts[host];
  // A report counts against a plan, so there is nothing to say before the first one.
  if (it.plan_version == 0) return begin_period(host);
  wire::Report& report = *it.spool.add_reports();
  report.Swap(&it.period);
  report.set_agent(name_of(it));
  report.set_epoch(it.epoch);
  report.set_sequence(++it.reports);
  report.set_plan_version(it.plan_version);
  report.set_start_us(to_micros(it.period_start + it.skew));
  report.set_end_us(to_micros(now() + it.skew));
  traffic_.report(it.probed, report);
  for (uint32_t position = 0; position < it.nics.size(); ++position) {
    report_nic(it, position, report);
  }
  begin_period(host);
  deliver(it);
}

void Agents::report_nic(const Host& host, uint32_t position, wire::Report& report) {
  Nic& nic = machines_.nics[host.nics[position]];
  if (!nic.open) return;
  for (auto& [flow, receipt] : nic.receipts) *report.add_receipts() = std::move(receipt);
  nic.receipts.clear();
  wire::NicReport& entry = *report.add_nics();
  entry.set_port(position);
  entry.set_fingerprint(nic.fingerprint());
  entry.set_listening_since_us(to_micros(nic.listening_since + host.skew));
  entry.set_timestamps(wire::NicReport::TIMESTAMPS_NIC);
  entry.set_receive_overruns(std::exchange(nic.overruns, 0));
  entry.set_sends(std::exchange(machines_.sends[host.nics[position]], 0));
  entry.set_burst_probes(std::exchange(nic.burst_probes, 0));
  if (nic.refused == 0) return;
  entry.set_send_failures(nic.refused);
  entry.set_unroutable(std::exchange(nic.refused, 0));
  entry.set_send_error("Network is unreachable");
}

void Agents::deliver(Host& host) {
  if (host.spool.reports().empty() || now() < host.reports_held_until) return;
  in_transit_.emplace_back(host.skew, std::exchange(host.spool, {}));
}

void Agents::hand_over_reports() {
  for (auto& [skew, batch] : in_transit_) {
    batch.set_sent_at_us(to_micros(now() + skew - dice_.between(200us, 3ms)));
    collector_.ingest(now(), std::move(batch));
  }
  in_transit_.clear();
}

void Agents::stop(DeviceId device, bool cleanly) {
  const uint32_t host = machines_.host_of_device[index(device)];
  Host& it = machines_.hosts[host];
  if (cleanly && it.awake()) {
    it.period.set_stopping(true);
    cut_report(host);
  }
  ++it.stops;
  it.stalled_since.reset();
  for (const uint32_t nic : it.nics) {
    traffic_.watch_nic(nic);
    machines_.nics[nic].open = machines_.nics[nic].stalled = false;
  }
}

void Agents::start(DeviceId device) {
  const uint32_t host = machines_.host_of_device[index(device)];
  if (machines_.hosts[host].stops == 0) throw std::logic_error("that agent is already running");
  if (--machines_.hosts[host].stops == 0) boot(host);
}

bool Agents::is_running(DeviceId device) const {
  return machines_.hosts[machines_.host_of_device[index(device)]].stops == 0;
}

void Agents::stall(DeviceId device, Duration length) {
  const uint32_t host = machines_.host_of_device[index(device)];
  Host& it = machines_.hosts[host];
  if (it.stops > 0) return;
  it.stalled_until = it.stalled_since ? std::max(it.stalled_until, now() + length) : now() + length;
  it.stalled_since = it.stalled_since.value_or(now());
  for (const uint32_t nic : it.nics) {
    traffic_.watch_nic(nic);
    machines_.nics[nic].stalled = true;
  }
  agenda_.at(it.stalled_until, [this, host](Time at) {
    const Host& later = machines_.hosts[host];
    if (later.stalled_since && later.stalled_until == at) wake(host);
  });
}

void Agents::wake(uint32_t host) {
  Host& it = machines_.hosts[host];
  const Duration length = now() - *std::exchange(it.stalled_since, std::nullopt);
  if (length >= kShortestStall) {
    it.period.set_stalls(it.period.stalls() + 1);
    it.period.set_stalled_us(it.period.stalled_us() + static_cast<uint64_t>(length.count()));
  }
  for (const uint32_t position : it.nics) {
    Nic& nic = machines_.nics[position];
    nic.stalled = false;
    const bool overran = std::exchange(nic.queued, 0) > kReceiveQueue;
    if (overran || length >= kShortestStall) nic.listening_since = now() - kBeat;
    if (!overran) continue;
    ++nic.overruns;
    ++nic.vouch;
  }
  scan_nics(host);
  deliver(it);
  fetch_plan(host);
}

void Agents::hold_reports(DeviceId device, Duration length) {
  Host& host = machines_.hosts[machines_.host_of_device[index(device)]];
  host.reports_held_until = std::max(host.reports_held_until, now() + length);
  agenda_.at(host.reports_held_until + kStep, [this, &host](Time) {
    if (host.awake()) deliver(host);
  });
}

void Agents::change_nic(PortId port, const std::function<void(Nic&)>& change) {
  const uint32_t nic = machines_.nic_of_port[index(port)];
  traffic_.watch_nic(nic);
  change(machines_.nics[nic]);
  agenda_.at(now() + kNoticeNicAfter, [this, host = machines_.nics[nic].host](Time) {
    if (machines_.hosts[host].awake()) scan_nics(host);
  });
}

void Agents::scan_nics(uint32_t host) {
  const Host& it = machines_.hosts[host];
  const auto has_changed = [&](uint32_t nic) {
    return machines_.nics[nic].trouble != trouble_of(machines_.nics[nic]);
  };
  if (std::any_of(it.nics.begin(), it.nics.end(), has_changed)) cut_report(host);
  for (const uint32_t position : it.nics) {
    if (!has_changed(position)) continue;
    Nic& nic = machines_.nics[position];
    traffic_.watch_nic(position);
    nic.open = false;
    nic.trouble = trouble_of(nic);
    if (nic.trouble == wire::Nic::TROUBLE_UNSPECIFIED) open(position);
  }
  enrol(it);
}

}  // namespace fabricscope::sim
