#include "analyzer/evidence/evidence.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

// As long as the collector remembers an agent that the topology lacks.
constexpr Duration kForgetStrangersAfter = 10min;
// The log says every path again sooner than this.
constexpr Duration kForgetVaguenessAfter = 11min;
// That of the default plan, until reports tell.
constexpr double kFirstPace = 3;
constexpr double kSlowestPace = 0.01;
// The longest interval between readings of a counter, and time to read and report it.
constexpr Duration kLongestReadingLag = 20s;

// Discovery learns of a switch by polling it, so one that cannot be polled is in no topology.
void note_unplaced_source(Time at, const Topology& topology, const wire::CounterReport& report,
                          AgentHistory& agent) {
  const std::string& name = report.switch_name();
  const auto& polled = agent.registration.switches();
  if (name.empty() || topology.find_device(name) ||
      std::find(polled.begin(), polled.end(), name) == polled.end())
    return;
  SourceState& source = agent.unplaced_sources[name];
  source.protocol = printable(report.source());
  source.problem = printable(report.problem());
  source.failed = report.failed();
  source.heard_at = at;
  if (!report.failed()) source.read_at = at;
}

}  // namespace

Evidence::Fabric::Fabric(uint64_t topology_version, Topology described)
    : version(topology_version),
      topology(std::move(described)),
      agents(topology.devices().size()),
      nic_numbers(topology.link_count()),
      nics(topology.nics().size()) {
  uint32_t next = 0;
  for (const PortId nic : topology.nics()) nic_numbers[index(nic)] = next++;
}

Evidence::Evidence()
    : fabric_(std::make_unique<Fabric>(0, Topology())),
      jobs_(std::make_shared<JobBook>()),
      pace_(kFirstPace) {}

void Evidence::apply(const wire::Record& record) {
  const Time at = from_micros(record.at_us());
  if (record.has_topology()) set_topology(at, record.topology());
  if (record.has_agent()) set_agent(at, record.agent());
  if (record.has_path()) set_path(at, record.path());
  if (record.has_lookup()) fabric_->lookups.add(at, routes(), record.lookup());
  if (record.has_report()) add_report(at, record.report());
  if (record.has_tick()) tick(at, record.tick());
  if (record.has_maintenance()) maintenance_[record.maintenance().source()] = record.maintenance();
  jobs_->apply(record, topology());
  if (const auto host =
          record.has_plan() ? topology().find_host(record.plan().agent()) : std::nullopt) {
    fabric_->flows.add_plan(at, *host, record.plan());
  }
}

void Evidence::prefetch_for(const wire::Record& record) const {
  if (record.has_path()) flows().prefetch_for(record.path());
  if (!record.has_report()) return;
  const auto host = topology().find_host(record.report().report().agent());
  if (!host) return;
  flows().prefetch_for(*host);
  if (const AgentHistory* agent = agent_on(*host)) prefetch(*agent);
  for (const PortId port : topology().device(*host).ports) prefetch(nic(port));
}

void Evidence::set_topology(Time at, const wire::Topology& message) {
  if (message.version() == fabric_->version) return;
  auto topology = Topology::from_message(message);
  if (!topology) spdlog::error("{}; carrying on without a topology", topology.error().message);
  // Ids have changed their meaning. The agents are restated next.
  PortTable::ByName counters = std::move(fabric_->ports).release();
  const LoopTable::ByName denied = fabric_->loops.release();
  if (generation_ > 0 && (!earlier_ || earlier_->ticked))
    earlier_ = std::make_unique<Earlier>(Earlier{std::move(fabric_->topology), std::move(agents_)});
  fabric_.reset();
  topology_since_ = at;
  ++generation_;
  fabric_ =
      std::make_unique<Fabric>(message.version(), topology ? std::move(*topology) : Topology());
  fabric_->ports.adopt(std::move(counters));
  fabric_->loops.adopt(denied);
  agents_.clear();
  strangers_.clear();
}

// An agent's stalls and its time of starting outlast a change of topology.
AgentHistory& Evidence::agent_named(const std::string& name, const std::string& registered_as) {
  const auto [entry, fresh] = agents_.try_emplace(name);
  if (fresh && earlier_) {
    auto known = earlier_->agents.extract(earlier_->topology.host_name(registered_as));
    if (known) entry->second = std::move(known.mapped());
  }
  return entry->second;
}

void Evidence::set_agent(Time at, const wire::AgentRecord& record) {
  const std::string name = topology().host_name(record.registration().agent());
  AgentHistory& agent = agent_named(name, record.registration().agent());
  if (agent.registration.epoch() != record.registration().epoch()) {
    agent.started_at = agent.nics_since = at;
    agent.unplaced_sources.clear();
  }
  if (agent.registration.nics_size() != record.registration().nics_size()) agent.nics_since = at;
  agent.registration = record.registration();
  agent.host = topology().find_host(name);
  agent.last_heard = std::max(agent.last_heard, from_micros(record.last_heard_us()));
  agent.stopped = record.stopped();
  if (!agent.host) {
    strangers_.insert(name);
    return;
  }
  fabric_->agents[index(*agent.host)] = &agent;
  for (const wire::Nic& nic : agent.registration.nics()) {
    if (const auto port = topology().find_port(*agent.host, nic.port())) set_nic(at, *port, nic);
  }
}

void Evidence::set_nic(Time at, PortId port, const wire::Nic& registered) {
  NicHistory& nic = history_of(port);
  const bool open = registered.problem().empty();
  if (open != nic.open || registered.trouble() != nic.trouble ||
      registered.max_payload_bytes() != nic.max_payload_bytes ||
      registered.traffic_class() != nic.traffic_class) {
    nic.changed_at = at;
    ++fabric_->nic_changes;
  }
  if (registered.trouble() == wire::Nic::TROUBLE_LINK_DOWN && nic.trouble != registered.trouble()) {
    fabric_->links.on_carrier_lost(at, port);
    fabric_->loops.on_carrier_lost(at, port);
  }
  nic.open = open;
  nic.trouble = registered.trouble();
  nic.max_payload_bytes = registered.max_payload_bytes();
  nic.traffic_class = static_cast<uint8_t>(registered.traffic_class());
  const auto address = IpAddress::from_bytes(registered.endpoint().address());
  nic.peer_group =
      static_cast<uint8_t>(2 * registered.transport() + (address && address->is_v4() ? 1 : 0));
  if (nic.trouble != wire::Nic::TROUBLE_UNSPECIFIED) fabric_->troubled_nics.insert(port);
}

void Evidence::set_path(Time at, const wire::PathRecord& record) {
  Path before;
  const auto leg = fabric_->flows.set_path(at, record, before);
  if (!leg) return;
  if (const Path& path = legs().path(*leg); path != before) {
    fabric_->links.on_path(at, topology(), before, path);
    // A trace that narrows a path tells more about where its earlier losses were.
    flows().each_loss(
        *leg, [&](const Loss& it) { fabric_->hot_places.add_again(legs(), *leg, it.sent_at); });
  }
  for (int hop = 0; record.vague_hops() != 0 && hop < record.hops_size(); ++hop) {
    const auto port = static_cast<uint32_t>(record.hops(hop));
    if (is_vague(record.vague_hops(), hop) && port < topology().link_count()) {
      fabric_->vague_switches[topology().owner(PortId{port})] = at;
    }
  }
}

void Evidence::add_report(Time at, const wire::ReportRecord& record) {
  const wire::Report& report = record.report();
  const auto host = topology().find_host(report.agent());
  AgentHistory* agent = host ? fabric_->agents[index(*host)] : nullptr;
  if (!host && strangers_.contains(report.agent())) agent = &agents_.at(report.agent());
  if (agent == nullptr) return;
  agent->last_heard = std::max(agent->last_heard, at);
  if (report.epoch() == agent->registration.epoch()) agent->stopped = report.stopping();
  const Duration offset(record.clock_offset_us());
  for (const wire::CounterReport& it : report.counters()) {
    fabric_->ports.add(at, topology().host_name(report.agent()), host, offset, it);
    note_unplaced_source(at, topology(), it, *agent);
  }
  if (!host) return;
  const Time end = from_micros(report.end_us()) + offset;
  const Interval period{
      std::max(from_micros(report.start_us()) + offset, end - AgentHistory::kStallMemory), end};
  if (period.to < at - kWindow || period.to > at + kWindow) {
    agent->unusable_report_at = at;
    return;
  }
  std::erase_if(agent->stalls,
                [&](const auto& it) { return at - it.until > AgentHistory::kStallMemory; });
  if (report.stalls() > 0) {
    const auto total = std::min<uint64_t>(report.stalled_us(), period.length().count());
    agent->stalls.push_back({period.to, report.stalls(), Duration(total)});
  }
  for (const wire::LoopReport& it : report.loops()) {
    if (it.topology_version() == fabric_->version)
      fabric_->loops.add({period.from, std::min(at, end)}, *host, it);
  }
  // Its ports and flows are positions in a plan, which may be one of an earlier topology.
  if (!fabric_->flows.add_report(*host, report, period)) return;
  for (const wire::NicReport& nic : report.nics()) add_nic_report(*host, nic, period, offset);
}

void Evidence::add_nic_report(DeviceId host, const wire::NicReport& report, Interval period,
                              Duration offset) {
  const std::vector<PortId>& ports = topology().device(host).ports;
  if (report.port() >= ports.size()) return;
  NicHistory& nic = history_of(ports[report.port()]);
  const Listening listening{{from_micros(report.listening_since_us()) + offset, period.to},
                            report.fingerprint()};
  // An unbroken spell supersedes the report that told of its beginning.
  if (!nic.listening.empty() &&
      listening.interval.from <= nic.listening.back().interval.from + 100ms &&
      nic.listening.back().fingerprint == listening.fingerprint) {
    nic.listening.pop_back();
  }
  while (!nic.listening.empty() && nic.listening.front().interval.to < window().from) {
    nic.listening.erase(nic.listening.begin());
  }
  nic.listening.push_back(listening);
  if (report.send_failures() > 0) {
    nic.send_error = report.send_error();
    nic.unresolved = report.unresolved() > report.send_failures() / 2;
    fabric_->troubled_nics.insert(ports[report.port()]);
  }
  if (report.send_failures() > 0 || !nic.sends.empty()) {
    nic.sends.push_back(
        {period,
         {static_cast<double>(report.sends()), static_cast<double>(report.send_failures())},
         report.unroutable()});
  }
  if (report.receive_overruns() > 0) nic.overran_at = period.to;
  nic.timestamps = report.timestamps();
}

void Evidence::tick(Time at, const wire::Tick& tick) {
  now_ = at;
  tick_ = tick;
  if (earlier_ && std::exchange(earlier_->ticked, true)) earlier_.reset();
  fabric_->ports.on_tick(at);
  fabric_->lookups.on_tick(at);
  fabric_->loops.on_tick(at);
  FlowTable& flows = fabric_->flows;
  flows.judge_unanswered([&](PortId port) {
    const auto& spells = nic(port).listening;
    return std::span<const Listening>(spells.data(), spells.size());
  });
  const FlowTable::Totals& totals = fabric_->totals = flows.totals(window().from);
  if (totals.flow_seconds > 0 && totals.delivered > totals.burst_probes) {
    pace_ = std::max(kSlowestPace, (totals.delivered - totals.burst_probes) / totals.flow_seconds);
  }
  fabric_->fresh_losses = flows.take_fresh_losses();
  flows.forget_before(window().from, from_micros(tick.listening_since_us()));
  std::erase_if(fabric_->fresh_losses, [&](const FreshLoss& it) {
    return legs().path(it.leg).empty() || it.sent_at < flows.state(it.leg).path_since;
  });
  fabric_->links.on_tick(now_, flows, fresh_losses(), pace_);
  for (const FreshLoss& it : fresh_losses()) fabric_->hot_places.add(legs(), it.leg, it.sent_at);
  fabric_->hot_places.on_tick(window());

  std::erase_if(fabric_->troubled_nics, [&](PortId port) {
    NicHistory& nic = history_of(port);
    const auto first_refusal = std::find_if(
        nic.sends.begin(), nic.sends.end(),
        [&](const auto& it) { return it.tally.lost > 0 && it.period.to >= view_window().from; });
    nic.sends.erase(nic.sends.begin(), first_refusal);
    return nic.sends.empty() && nic.trouble == wire::Nic::TROUBLE_UNSPECIFIED;
  });
  std::erase_if(fabric_->vague_switches,
                [&](const auto& it) { return now_ - it.second > kForgetVaguenessAfter; });
  std::erase_if(strangers_, [&](const std::string& name) {
    return now_ - agents_.at(name).last_heard > kForgetStrangersAfter && agents_.erase(name) > 0;
  });
}

Duration Evidence::silence(const AgentHistory& agent) const {
  return now_ - std::max(agent.last_heard, from_micros(tick_.listening_since_us()));
}

Time Evidence::watched_until(PortId port) const {
  const PortHistory* history = ports().find(port);
  if (history == nullptr) return {};
  const SourceState* source = ports().source_of(port);
  const auto poller = source == nullptr ? agents_.end() : agents_.find(source->reader);
  const AgentHistory* reader = poller == agents_.end() ? agent_of(port) : &poller->second;
  if (reader == nullptr || ports().current(port) == nullptr) return history->read_at();
  return std::max(history->read_at(), reader->last_heard - kLongestReadingLag);
}

bool Evidence::is_attended(PortId nic) const {
  const AgentHistory* agent = agent_of(nic);
  return agent != nullptr && !agent->stopped && !agent->registration.paused() && is_heard(*agent);
}

const wire::Nic* Evidence::registered(PortId nic) const {
  const AgentHistory* agent = agent_of(nic);
  if (agent == nullptr) return nullptr;
  for (const wire::Nic& entry : agent->registration.nics()) {
    if (entry.port() == topology().port(nic).name) return &entry;
  }
  return nullptr;
}

}  // namespace fabricscope::analyzer
