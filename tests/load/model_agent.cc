#include "tests/load/model_agent.h"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "common/counters/vocabulary.h"

namespace fabricscope::load {
namespace {

// The agent's own times.
constexpr Duration kUrgentInterval = 1s;
constexpr Duration kEarliestRefresh = 2min;
constexpr Duration kLatestRefresh = 10min;
constexpr Duration kRetraceInterval = 15s;
constexpr Duration kCounterPeriod = 60s;
constexpr Duration kPortStatePeriod = 4min;
constexpr int kOpeningBits = 20;

constexpr double kFaultLoss = 0.2;
constexpr double kLineBytesPerSecond = 50e9;
constexpr uint8_t kLanes = 4;
constexpr uint8_t kPriority = 3;

// Roughly normal about 1, and much cheaper.
double jitter(sim::Dice& dice, double deviation) {
  const uint64_t bits = dice.next();
  const auto sum = static_cast<double>((bits & 0xffff) + (bits >> 16 & 0xffff) +
                                       (bits >> 32 & 0xffff) + (bits >> 48));
  return 1 + deviation * (sum / 0xffff - 2) * std::numbers::sqrt3;
}

// A busy NIC's traffic, and the corrections of a healthy link.
void write_counts(sim::Dice& dice, double seconds, wire::PortPeriod& period) {
  const auto add = [&](MetricKey key, double count) {
    period.add_keys(key.code());
    period.add_counts(static_cast<uint64_t>(count * jitter(dice, 0.1)) + 1);
  };
  const double bytes = dice.between(0.2, 0.6) * kLineBytesPerSecond * seconds;
  add(Metric::RX_BYTES, bytes);
  add(Metric::TX_BYTES, bytes);
  add(Metric::RX_PACKETS, bytes / 4096);
  add(Metric::TX_PACKETS, bytes / 4096);
  for (uint8_t lane = 0; lane < kLanes; ++lane)
    add({Metric::FEC_CORRECTED_BITS, lane}, 100 * seconds);
  period.set_counted((bit_of(Metric::PCIE_UNCORRECTED_ERRORS) << 1) - bit_of(Metric::RX_BYTES));
}

void write_state(PortId nic, wire::PortState& state) {
  const auto add = [&](MetricKey key, double level) {
    state.add_keys(key.code());
    state.add_levels(static_cast<float>(level));
  };
  add(Metric::UP, 1);
  add(Metric::ENABLED, 1);
  add(Metric::SPEED_GBPS, 400);
  add(Metric::MTU_BYTES, 4200);
  add(Metric::PFC_PRIORITIES, 1 << kPriority);
  add(Metric::PCIE_WIDTH_LANES, 16);
  add(Metric::PCIE_MAX_WIDTH_LANES, 16);
  add(Metric::RX_POWER_LOW_DBM, -6);
  for (uint8_t lane = 0; lane < kLanes; ++lane) {
    add({Metric::RX_POWER_DBM, lane}, sim::to_unit(sim::mix(number(nic), lane)));
    add({Metric::TX_POWER_DBM, lane}, sim::to_unit(sim::mix(lane, number(nic))) + 1);
  }
  state.mutable_facts()->set_transceiver(fmt::format("MT2342FT{:06}", number(nic)));
  state.mutable_facts()->set_driver("mlx5_core");
  state.mutable_facts()->set_model("MT_0000000838");
  state.mutable_facts()->set_firmware("28.39.1002");
}

}  // namespace

ModelFabric::ModelFabric(const Topology& given, ModelOptions chosen)
    : topology(given), options(chosen), routing(given, sim::Hashing::kResilient, 1) {
  for (uint32_t id = 0; id < topology.link_count(); id += 2) {
    if (!topology.is_nic(PortId{id})) uplinks.push_back(LinkId{id});
  }
}

std::optional<LinkId> ModelFabric::faulty_link(Time now) const {
  if (options.fault_interval == Duration() || uplinks.empty()) return std::nullopt;
  const int64_t half = now.time_since_epoch() / (options.fault_interval / 2);
  if (half % 2 != 0) return std::nullopt;
  return uplinks[sim::mix(half) % uplinks.size()];
}

ModelAgent::ModelAgent(ModelFabric& fabric, DeviceId host, Time now)
    : fabric_(fabric),
      host_(host),
      started_at_(now - fabric.dice.between(Duration(), 1s)),
      epoch_(to_micros(started_at_) / 1000),
      delay_ns_(static_cast<uint32_t>(fabric.dice.between(8'000, 25'000))),
      trace_packets_(fabric.topology.device(host).ports.size()),
      counted_at_(now - fabric.dice.between(Duration(), kCounterPeriod)) {}

wire::Registration ModelAgent::registration() const {
  wire::Registration registration;
  registration.set_agent(name());
  registration.set_epoch(epoch_);
  registration.set_software_version("modelled");
  for (uint32_t position = 0; position < trace_packets_.size(); ++position) {
    const Port& it = fabric_.topology.port(port(position));
    const uint64_t serial = sim::mix(number(port(position)));
    wire::Nic& nic = *registration.add_nics();
    nic.set_port(it.name);
    nic.set_transport(wire::TRANSPORT_ROCE);
    nic.set_transport_reason(fmt::format("mlx5_{} has a RoCEv2 GID", position));
    nic.set_traffic_class(106);
    nic.set_traffic_class_source("NCCL_IB_TC in /etc/nccl.conf");
    nic.set_max_payload_bytes(4096);
    nic.add_aliases(fmt::format("mlx5_{}", position));
    nic.add_aliases(fmt::format("{:017x}", serial >> 16));
    nic.add_aliases(fmt::format("{:#018x}", serial));
    nic.mutable_endpoint()->set_address(it.address.value_or(IpAddress()).bytes());
    nic.mutable_endpoint()->set_queue_pair(2 + static_cast<uint32_t>(serial % 65536));
    nic.mutable_endpoint()->set_epoch((epoch_ << kOpeningBits) + position + 1);
    nic.mutable_source_ports()->set_rule(wire::SourcePorts::RULE_FLOW_LABEL);
    nic.mutable_source_ports()->set_first(61000);
    nic.mutable_source_ports()->set_last(65535);
  }
  return registration;
}

ModelAgent::Leg ModelAgent::leg_of(Time now, const wire::Plan::Flow& flow, bool reverse) const {
  const auto address = IpAddress::from_bytes(flow.peer().address());
  const auto peer = fabric_.topology.find_address(address.value_or(IpAddress()));
  if (!peer) throw std::runtime_error("the collector's topology is not the generator's");
  return {.flow = flow.id(),
          .trace_due = now,
          .peer = *peer,
          .serial = flow.trace_serial(),
          .source_port = static_cast<uint16_t>(flow.source_port()),
          .peer_source_port = static_cast<uint16_t>(flow.peer_source_port()),
          .nic = static_cast<uint8_t>(flow.port()),
          .reverse = reverse};
}

void ModelAgent::adopt(Time now, const wire::Plan& plan) {
  std::vector<Leg> before = std::exchange(legs_, {});
  std::ranges::sort(before, {}, &Leg::flow);
  legs_.reserve(plan.probed_size() + plan.answered_size());
  trace_interval_ = Duration(std::max(plan.trace_interval_us(), 1U));
  probes_per_second_ = 0;
  bool has_news = false;
  for (const bool reverse : {false, true}) {
    for (const wire::Plan::Flow& flow : reverse ? plan.answered() : plan.probed()) {
      const auto known = std::ranges::lower_bound(before, flow.id(), {}, &Leg::flow);
      const bool is_new = known == before.end() || known->flow != flow.id();
      Leg& leg = legs_.emplace_back(is_new ? leg_of(now, flow, reverse) : *known);
      leg.switches = static_cast<uint8_t>(flow.switches());
      leg.interval_us = std::max(flow.interval_us(), 1U);
      if (!reverse) probes_per_second_ += 1e6 / leg.interval_us;
      if (std::exchange(leg.serial, flow.trace_serial()) != flow.trace_serial()) {
        leg.trace_due = now;
        has_news = leg.wanted = true;
      }
      has_news |= is_new && trace_interval_ * leg.switches <= kUrgentInterval;
    }
  }
  plan_version_ = plan.version();
  sizes_ = std::max(plan.sizes_size(), 1);
  probed_ = plan.probed_size();
  period_start_ = now;
  draw_loss(now);
  schedule();
  if (has_news) hurry();
}

void ModelAgent::follow_up(const wire::PlanReply& reply) {
  if (plan_version_ == 0) return;
  for (const wire::Burst& burst : reply.bursts()) {
    const auto leg = std::ranges::find(legs_, burst.flow(), &Leg::flow);
    if (leg != legs_.end()) leg->burst = static_cast<uint16_t>(leg->burst + burst.probes());
  }
  for (const wire::Lookup& it : reply.lookups()) {
    const std::vector<PortId>& nics = fabric_.topology.device(host_).ports;
    const auto nic = std::ranges::find(nics, fabric_.topology.find_port(host_, it.port()));
    if (nic == nics.end()) continue;
    wire::Plan::Flow flow;
    flow.set_id(it.id());
    flow.set_port(static_cast<uint32_t>(nic - nics.begin()));
    flow.set_source_port(it.source_port());
    *flow.mutable_peer() = it.peer();
    lookups_.push_back(leg_of(period_start_, flow, false));
  }
  if (reply.bursts_size() + reply.lookups_size() > 0) hurry();
}

void ModelAgent::hurry() { due_ = std::min(due_, period_start_ + kUrgentInterval); }

void ModelAgent::schedule() {
  due_ = std::min(period_start_ + fabric_.options.report_interval,
                  std::max(next_loss_, period_start_ + kUrgentInterval));
}

void ModelAgent::draw_loss(Time after) {
  const double per_second = 2 * fabric_.options.loss * probes_per_second_;
  next_loss_ = per_second > 0
                   ? after + from_seconds(std::min(fabric_.dice.exponential() / per_second, 1e9))
                   : Time::max();
}

sim::Route ModelAgent::route(const Leg& leg, bool back) const {
  const PortId from = back ? leg.peer : port(leg.nic);
  const PortId to = back ? port(leg.nic) : leg.peer;
  const uint64_t header =
      sim::mix(sim::mix(number(from), number(to)), back ? leg.peer_source_port : leg.source_port);
  return fabric_.routing.route(from, to, header);
}

void ModelAgent::cut_report(Time now, wire::Report& report) {
  report.set_agent(name());
  report.set_epoch(epoch_);
  report.set_sequence(++sequence_);
  report.set_plan_version(plan_version_);
  report.set_start_us(to_micros(period_start_));
  report.set_end_us(to_micros(now));
  std::vector<uint32_t> sends(trace_packets_.size());
  std::vector<uint32_t> bursts(sends.size());
  for (const Leg& leg : legs_) bursts.at(leg.nic) += leg.burst;
  count_probes(now, report, sends);
  add_losses(now, report);
  add_traces(now, report);
  if (fabric_.options.counters && now - counted_at_ >= kCounterPeriod) add_counters(now, report);
  for (uint32_t position = 0; position < sends.size(); ++position) {
    wire::NicReport& nic = *report.add_nics();
    nic.set_port(position);
    nic.set_fingerprint(static_cast<uint32_t>(sim::mix(epoch_, number(port(position)))));
    nic.set_listening_since_us(to_micros(started_at_) + int64_t{1371} * position);
    nic.set_timestamps(wire::NicReport::TIMESTAMPS_NIC);
    nic.set_sends(sends[position]);
    nic.set_burst_probes(bursts[position]);
  }
  period_start_ = now;
  schedule();
  // A faulty link goes on losing.
  if (report.troubles_size() > 0 && fabric_.faulty_link(now)) hurry();
}

void ModelAgent::count_probes(Time now, wire::Report& report, std::vector<uint32_t>& sends) {
  for (Leg& leg : legs_) {
    // Each flow keeps a beat of its own, and its sizes take turns.
    const auto sent_by = [&](Time time) {
      return (to_micros(time) + sim::mix(leg.flow) % 100'000'000) / leg.interval_us;
    };
    const uint64_t first = sent_by(period_start_);
    const uint64_t last = sent_by(now) + std::exchange(leg.burst, 0);
    sends.at(leg.nic) += static_cast<uint32_t>(last - first);
    if (leg.reverse) continue;
    for (uint32_t size = 0; size < sizes_; ++size)
      report.add_delivered(static_cast<uint32_t>((last + size) / sizes_ - (first + size) / sizes_));
    const double length = 1 + 0.2 * sim::to_unit(sim::mix(leg.flow, 1));
    const double rtt_ns = (2'000 + 1'500 * leg.switches) * length * jitter(fabric_.dice, 0.05);
    const double delay_ns = delay_ns_ * length * jitter(fabric_.dice, 0.1);
    report.add_network_rtt_ns(last == first ? 0 : static_cast<uint32_t>(rtt_ns));
    report.add_host_delay_ns(last == first ? 0 : static_cast<uint32_t>(delay_ns));
  }
}

void ModelAgent::lose(Time now, uint32_t position, wire::LostProbe::Fate fate,
                      wire::Report& report) {
  const uint32_t size = fabric_.dice.below(sizes_);
  const auto at = static_cast<int>(position * sizes_ + size);
  if (report.delivered(at) == 0) return;
  report.set_delivered(at, report.delivered(at) - 1);
  auto& troubles = *report.mutable_troubles();
  const auto known = std::ranges::find(troubles, position, &wire::FlowTrouble::index);
  wire::FlowTrouble& trouble = known == troubles.end() ? *troubles.Add() : *known;
  Leg& leg = legs_[position];
  trouble.set_index(position);
  trouble.set_prober_epoch((epoch_ << kOpeningBits) + leg.nic + 1);
  wire::LostProbe& lost = *trouble.add_lost();
  lost.set_sequence(static_cast<uint32_t>(sequence_ * 1024) + trouble.lost_size());
  lost.set_fate(fate);
  lost.set_size_class(size);
  lost.set_age_us(
      fabric_.dice.between(Duration(), std::min(now - period_start_, kUrgentInterval)).count());
  leg.trace_due = std::min(leg.trace_due, now + fabric_.dice.between(Duration(), kRetraceInterval));
}

void ModelAgent::add_losses(Time now, wire::Report& report) {
  using Lost = wire::LostProbe;
  sim::Dice& dice = fabric_.dice;
  for (; next_loss_ <= now; draw_loss(next_loss_))
    lose(now, dice.below(probed_),
         dice.chance(0.5) ? Lost::FATE_PROBE_LOST : Lost::FATE_ANSWER_LOST, report);
  const auto faulty = fabric_.faulty_link(now);
  for (uint32_t position = 0; faulty && position < probed_; ++position) {
    for (const bool back : {false, true}) {
      const sim::Route way = route(legs_[position], back);
      if (std::find(way.begin(), way.end(), *faulty) == way.end()) continue;
      const auto counts = report.delivered().begin() + ptrdiff_t{position} * sizes_;
      for (uint32_t left = std::accumulate(counts, counts + sizes_, 0U); left > 0; --left) {
        if (dice.chance(kFaultLoss))
          lose(now, position, back ? Lost::FATE_ANSWER_LOST : Lost::FATE_PROBE_LOST, report);
      }
    }
  }
}

void ModelAgent::add_traces(Time now, wire::Report& report) {
  for (const Leg& it : std::exchange(lookups_, {})) add_trace(it, report);
  std::vector<Leg*> due;
  for (Leg& leg : legs_) {
    if (leg.trace_due <= now && leg.switches > 0) due.push_back(&leg);
  }
  std::ranges::sort(due, {}, [](const Leg* it) { return std::pair(!it->wanted, it->trace_due); });
  for (double& packets : trace_packets_)
    packets += to_seconds(now - period_start_) / to_seconds(trace_interval_);
  std::vector<bool> is_busy(trace_packets_.size());
  for (Leg* leg : due) {
    if (trace_packets_[leg->nic] < leg->switches) is_busy[leg->nic] = true;
    if (is_busy[leg->nic]) continue;
    trace_packets_[leg->nic] -= leg->switches;
    add_trace(*leg, report);
    leg->wanted = false;
    leg->trace_due = now + fabric_.dice.between(kEarliestRefresh, kLatestRefresh);
  }
  for (size_t nic = 0; nic < is_busy.size(); ++nic) {
    if (!is_busy[nic]) trace_packets_[nic] = 0;
  }
}

void ModelAgent::add_trace(const Leg& leg, wire::Report& report) const {
  wire::Trace& trace = *report.add_traces();
  trace.set_flow(leg.flow);
  trace.set_reverse(leg.reverse);
  trace.set_whole(true);
  for (const LinkId link : route(leg)) {
    if (to_port(link) != leg.peer)
      trace.add_hops(fabric_.topology.port(to_port(link)).address.value_or(IpAddress()).bytes());
  }
}

void ModelAgent::add_counters(Time now, wire::Report& report) {
  const Time from = now - (now - counted_at_) % kCounterPeriod - kCounterPeriod;
  counted_at_ = from + kCounterPeriod;
  const bool restates = now - stated_at_ >= kPortStatePeriod;
  if (restates) stated_at_ = counted_at_;
  for (uint32_t position = 0; position < trace_packets_.size(); ++position) {
    wire::CounterReport& counters = *report.add_counters();
    counters.set_source(fabric_.topology.port(port(position)).name);
    wire::PortPeriod& period = *counters.add_ports();
    // Each NIC is read by a thread of its own.
    const auto read_at = [&](Time time) {
      return to_micros(time) - static_cast<int64_t>(sim::mix(to_micros(time), position) % 5000);
    };
    period.set_port(counters.source());
    period.set_from_us(read_at(from));
    period.set_to_us(read_at(counted_at_));
    write_counts(fabric_.dice, to_seconds(kCounterPeriod), period);
    if (restates) write_state(port(position), *period.mutable_state());
  }
}

}  // namespace fabricscope::load
