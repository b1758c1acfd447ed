#include "tests/sim/counters.h"

#include <stdexcept>

namespace fabricscope::sim {
namespace {

constexpr Duration kUptimeAtFirst = 1000h;
constexpr int kLanes = 4;
constexpr double kUsualDbm = 1;
constexpr double kUsualBer = 1e-9;
// A port that holds its peer back all the time renews the pause when half of it has run.
constexpr double kFramesWhilePaused = 2 * Counters::kSpeedGbps * 1e9 / (65535.0 * 512);

}  // namespace

Counters::Counters(World& world, collector::Collector& collector, const CounterOptions& options,
                   Dice dice)
    : world_(world), collector_(collector), options_(options), ports_(world.topology.link_count()) {
  const Topology& topology = world.topology;
  for (uint32_t id = 0; id < topology.link_count(); ++id) set_up(PortId{id});
  for (uint32_t id = 0; id < topology.link_count(); ++id) {
    set_load(LinkId{id}, kUsualLoad);
    set_paused(LinkId{id}, 0);
  }
  for (PortModel& it : ports_) {
    for (const auto& [key, rate] : it.per_second)
      it.totals[key] = rate * to_seconds(kUptimeAtFirst) / 100;
  }
  wire::Registration registration;
  registration.set_epoch(1);
  for (const Device& device : topology.devices()) {
    phases_.push_back(static_cast<int64_t>(dice.next() % options_.read_every_s));
    up_since_.emplace_back(world.now() - kUptimeAtFirst);
    if (!device.is_host) registration.add_switches(device.name);
  }
  if (!options.polls_switches) return;
  for (const char* name : kPollers) {
    pollers_[name];
    registration.set_agent(name);
    if (!collector.enrol(world.now(), registration)) throw std::logic_error("a poller was refused");
  }
}

void Counters::set_up(PortId id) {
  PortModel& it = port(id);
  for (const Metric::Id metric : {Metric::RX_ERRORS, Metric::TX_ERRORS, Metric::RX_CRC_ERRORS,
                                  Metric::FEC_UNCORRECTABLE_BLOCKS, Metric::LINK_DOWNS,
                                  Metric::RX_DISCARDS, Metric::TX_DISCARDS}) {
    it.per_second[metric] = 0;
  }
  it.levels = {
      {Metric::ENABLED, 1}, {Metric::SPEED_GBPS, kSpeedGbps}, {Metric::RX_POWER_LOW_DBM, -6}};
  for (uint8_t lane = 0; lane < kLanes; ++lane) {
    it.per_second[{Metric::FEC_CORRECTED_BITS, lane}] = kUsualBer * kSpeedGbps * 1e9 / kLanes;
    it.levels[{Metric::RX_POWER_DBM, lane}] = it.levels[{Metric::TX_POWER_DBM, lane}] = kUsualDbm;
  }
  it.facts.set_transceiver(fmt::format("SN{:05}", number(id)));
  if (!world_.topology.is_nic(id)) {
    it.per_second[{Metric::TX_ECN_MARKS, kPriority}] = 0;
    return;
  }
  for (const Metric::Id metric :
       {Metric::ACK_TIMEOUTS, Metric::RX_SEQUENCE_NAKS, Metric::RX_OUT_OF_SEQUENCE,
        Metric::RETRIES_EXCEEDED, Metric::RX_CNPS, Metric::PCIE_CORRECTED_ERRORS}) {
    it.per_second[metric] = 0;
  }
  it.levels.insert({{Metric::PFC_PRIORITIES, 1 << kPriority},
                    {Metric::PCIE_WIDTH_LANES, 16},
                    {Metric::PCIE_MAX_WIDTH_LANES, 16}});
  it.facts.set_model("MT_0000000838");
  it.facts.set_firmware("28.39.1002");
}

void Counters::set_load(LinkId link, double share) {
  const double bytes = share * kSpeedGbps * 1e9 / 8;
  port(from_port(link)).per_second[Metric::TX_BYTES] =
      port(to_port(link)).per_second[Metric::RX_BYTES] = bytes;
  port(from_port(link)).per_second[Metric::TX_PACKETS] =
      port(to_port(link)).per_second[Metric::RX_PACKETS] = bytes / kPacketBytes;
}

void Counters::set_paused(LinkId link, double share) {
  for (const auto& [end, frames, time] :
       {std::tuple(from_port(link), Metric::RX_PFC_FRAMES, Metric::RX_PFC_MICROSECONDS),
        std::tuple(to_port(link), Metric::TX_PFC_FRAMES, Metric::TX_PFC_MICROSECONDS)}) {
    port(end).per_second[{frames, kPriority}] = share * kFramesWhilePaused;
    if (options_.switches_time_pauses || world_.topology.is_nic(end))
      port(end).per_second[{time, kPriority}] = share * 1e6;
  }
}

void Counters::set_down(const Place& place, bool down) {
  std::set<PortId> ends;
  for (const LinkId link : place.links(world_.topology))
    ends.insert({from_port(link), to_port(link)});
  for (const PortId id : ends) {
    PortModel& it = port(id);
    if (down && it.outages == 0) ++it.totals[Metric::LINK_DOWNS];
    it.outages += down ? 1 : -1;
    if (!down && place.is_device() && number(world_.topology.owner(id)) == place.id)
      it.totals.clear();
  }
  if (place.is_device()) up_since_[place.id] = down ? std::nullopt : std::optional(world_.now());
}

bool Counters::is_due(DeviceId device) const {
  return world_.now().time_since_epoch() / 1s % options_.read_every_s == phases_[index(device)];
}

agent::PortReading Counters::read(PortId id) const {
  const PortModel& it = ports_[index(id)];
  agent::PortReading reading{.port = world_.topology.port(id).name, .facts = it.facts};
  const auto& totals = it.shown.empty() ? it.totals : it.shown;
  for (const auto& [key, rate] : it.per_second) {
    const auto total = static_cast<uint64_t>(totals.contains(key) ? totals.at(key) : 0);
    const uint64_t ceiling = it.ceilings.contains(key) ? it.ceilings.at(key) : 0;
    reading.add_count(key, ceiling > 0 ? std::min(total, ceiling) : total, {.ceiling = ceiling});
  }
  reading.add_level(Metric::UP, it.outages == 0 ? 1 : 0);
  for (const auto& [key, level] : it.levels) reading.add_level(key, level);
  return reading;
}

Result<agent::Reading> Counters::read_switch(const Poller& poller, DeviceId device) const {
  const std::optional<Time> up_since = up_since_[index(device)];
  if (!up_since) return fail("it does not answer");
  if (poller.locked_out.contains(world_.topology.device(device).name))
    return fail("it refuses the password");
  agent::Reading reading{.uptime = world_.now() - *up_since};
  for (const PortId id : world_.topology.device(device).ports) reading.ports.push_back(read(id));
  return reading;
}

void Counters::read_nics(uint32_t host) {
  Host& it = world_.machines.hosts[host];
  if (!it.awake() || it.plan_version == 0 || !is_due(it.device)) return;
  for (const PortId id : world_.topology.device(it.device).ports) {
    agent::Ledger& ledger =
        nic_ledgers_.try_emplace(id, "", world_.topology.port(id).name).first->second;
    auto news = ledger.add(world_.now() + it.skew, agent::Reading{.ports = {read(id)}});
    if (!news) continue;
    *it.period.add_counters() = std::move(news->report);
    world_.machines.clocks[host].has_news |= news->urgent;
  }
}

void Counters::poll(const std::string& name, Poller& poller) {
  const wire::Plan* plan = collector_.plan_for(name);
  if (!poller.alive || plan == nullptr) return;
  wire::ReportBatch batch;
  batch.set_sent_at_us(to_micros(world_.now()));
  wire::Report& report = *batch.add_reports();
  std::map<std::string, agent::Ledger> ledgers;
  for (const std::string& device : plan->switches()) {
    poller.ledgers.try_emplace(device, device, "gnmi");
    agent::Ledger& ledger = ledgers.insert(poller.ledgers.extract(device)).position->second;
    const DeviceId id = world_.topology.find_device(device).value();
    auto news = is_due(id) ? ledger.add(world_.now(), read_switch(poller, id)) : std::nullopt;
    if (news) *report.add_counters() = std::move(news->report);
  }
  poller.ledgers = std::move(ledgers);
  if (report.counters().empty() && world_.now().time_since_epoch() % 10s != 0s) return;
  report.set_agent(name);
  report.set_epoch(1);
  report.set_sequence(++poller.reports);
  report.set_start_us(batch.sent_at_us());
  report.set_end_us(batch.sent_at_us());
  collector_.ingest(world_.now(), std::move(batch));
}

void Counters::run_second() {
  for (PortModel& it : ports_) {
    if (it.outages > 0) continue;
    for (const auto& [key, rate] : it.per_second) {
      if (rate > 0) it.totals[key] += rate;
    }
  }
  for (uint32_t id = 0; options_.refresh_every_s > 1 && id < ports_.size(); ++id) {
    const int64_t second = world_.now().time_since_epoch() / 1s +
                           int64_t{7} * number(world_.topology.owner(PortId{id}));
    const bool due = ports_[id].shown.empty() || second % options_.refresh_every_s == 0;
    if (due && !world_.topology.is_nic(PortId{id})) ports_[id].shown = ports_[id].totals;
  }
  for (uint32_t host = 0; host < world_.machines.hosts.size(); ++host) read_nics(host);
  for (auto& [name, poller] : pollers_) poll(name, poller);
}

}  // namespace fabricscope::sim
