#include "agent/probe/nic_prober.h"

#include <algorithm>

#include <spdlog/spdlog.h>

#include "common/base/text.h"

namespace fabricscope::agent {
namespace {

// When a flow falls silent, its prober's losses wait for this NIC's word that it was listening.
// Reports come faster for this long, and at the routine pace once the fault has had time to show.
constexpr Duration kHurryFor = 10s;
// More probes into a black hole, or at a frozen host, tell nothing new.
constexpr uint32_t kMostUnansweredInBurst = 128;
// Twice what a collector asks for at once. Each holds a socket.
constexpr size_t kMostLookups = 128;
// The collector takes no longer trace.
constexpr uint32_t kMostHops = 32;
constexpr size_t kMostPeersNamed = 64;
// Probes of flows that are much slower than this wait for every other beat, which halves the
// wake-ups.
constexpr Duration kSlowBeat = 40ms;

uint32_t median(std::vector<uint32_t>& samples) {
  if (samples.empty()) return 0;
  const auto middle = samples.begin() + static_cast<std::ptrdiff_t>(samples.size() / 2);
  std::nth_element(samples.begin(), middle, samples.end());
  return *middle;
}

uint64_t scramble(uint64_t value) { return stable_hash(std::to_string(value)) >> 8; }

Duration interval_of(const wire::Plan::Flow& flow) {
  return std::max<Duration>(Duration(flow.interval_us()), 1ms);
}

}  // namespace

NicProber::NicProber(Time now, std::unique_ptr<Transport> transport, uint64_t epoch,
                     uint8_t traffic_class, const wire::ProbeKey& key, ProbeCounters& counters)
    : transport_(std::move(transport)),
      endpoint_(transport_->info().endpoint),
      traffic_class_(traffic_class),
      codec_(key),
      counters_(counters),
      responder_(static_cast<uint32_t>(scramble(epoch))),
      tracer_(codec_.fingerprint(endpoint_)),
      now_(now),
      listening_since_(now) {
  endpoint_.epoch = epoch;
}

void NicProber::apply(Time now, const wire::Plan& plan, uint32_t port) {
  codec_.set_keys(plan);
  now_ = now;
  period_.set_port(port);
  sizes_.assign(plan.sizes().begin(), plan.sizes().end());
  timeout_ = Duration(plan.timeout_us());
  apply_probed(plan);
  apply_answered(plan);

  std::map<FlowId, Tracer::Target> targets;
  const auto add = [&](FlowId id, const Peering& flow, bool reverse) {
    const auto source_port = static_cast<uint16_t>(flow.plan.source_port());
    if (!flow.plan.scout() && (flow.plan.switches() == 0 || source_port == 0)) return;
    targets[id] = {reverse,
                   flow.peer.address,
                   source_port,
                   std::min(flow.plan.switches(), kMostHops),
                   flow.plan.trace_serial(),
                   flow.plan.scout()};
  };
  for (const auto& [id, flow] : probed_) add(id, flow, false);
  for (const auto& [id, flow] : answered_) add(id, flow, true);
  tracer_.set_targets(now, targets, Duration(plan.trace_interval_us()));
}

void NicProber::apply_probed(const wire::Plan& plan) {
  std::map<FlowId, Probed> previous = std::exchange(probed_, {});
  const std::vector<Turn> previous_turns = std::exchange(turns_, {});
  next_due_ = Time::max();
  next_look_ = now_;
  shortest_interval_ = Duration::max();
  for (int position = 0; position < plan.probed_size(); ++position) {
    const wire::Plan::Flow& planned = plan.probed(position);
    const FlowId id{planned.id()};
    if (planned.port() != period_.port() || probed_.contains(id)) continue;
    const Endpoint peer = Endpoint::from_message(planned.peer());
    // Flows start at scattered times, so that their probes do not leave in bursts.
    Time due = now_ + Duration(scramble(planned.id()) % interval_of(planned).count());
    if (auto kept = previous.extract(id)) {
      due = previous_turns[kept.mapped().turn].due;
      probed_.insert(std::move(kept));
    } else {
      const FlowProber prober(timeout_, static_cast<uint32_t>(sizes_.size()));
      probed_.emplace(id, Probed{{planned, peer}, prober});
    }
    Probed& flow = probed_.at(id);
    flow.plan = planned;
    flow.index = static_cast<uint32_t>(position);
    flow.turn = turns_.size();
    turns_.push_back({id, &flow, due, now_, flow.peer.address, flow.peer.epoch});
    next_due_ = std::min(next_due_, due);
    shortest_interval_ = std::min(shortest_interval_, interval_of(planned));
    learn_endpoint(peer);
  }
}

void NicProber::apply_answered(const wire::Plan& plan) {
  answered_.clear();
  silent_from_ = {};
  for (const wire::Plan::Flow& planned : plan.answered()) {
    if (planned.port() != period_.port()) continue;
    answered_[FlowId{planned.id()}] = {planned, Endpoint::from_message(planned.peer())};
    // The flows of the first plan may still be aimed at this NIC's previous endpoint.
    if (!greeted_) to_greet_.push_back(FlowId{planned.id()});
  }
  greeted_ = true;
}

void NicProber::add_bursts(Time now, const std::vector<wire::Burst>& bursts) {
  std::vector<BurstPacer::Burst> ours;
  for (const wire::Burst& burst : bursts) {
    const FlowId id{burst.flow()};
    if (probed_.contains(id)) ours.push_back({id, burst.probes()});
  }
  if (!ours.empty()) bursts_.add(now, ours);
}

void NicProber::look_up(Time now, const wire::Lookup& lookup) {
  const FlowId id{lookup.id()};
  if (lookups_.size() == kMostLookups || tracer_.has(id)) return;
  Peering& flow = lookups_[id] = {.peer = Endpoint::from_message(lookup.peer())};
  flow.plan.set_source_port(pins(lookup.source_port()) ? lookup.source_port() : 0);
  tracer_.look_up(now, id,
                  {.peer = flow.peer.address,
                   .source_port = static_cast<uint16_t>(flow.plan.source_port()),
                   .switches = std::min(lookup.switches(), kMostHops)});
}

void NicProber::run(Time now) {
  now_ = now;
  transport_->poll(*this);
  if (!broken_.empty()) return;
  if (now >= next_look_) take_turns();
  send_bursts();
  if (const auto step = tracer_.next_step(now)) send_trace(*step);
  std::erase_if(to_greet_, [&](FlowId id) {
    const auto flow = answered_.find(id);
    return flow == answered_.end() ||
           send({.kind = PacketKind::kHello, .flow = id}, flow->second.peer,
                flow->second.plan.source_port(), class_of(flow->second));
  });
}

NicProber::Probed* NicProber::find_probed(FlowId id) {
  const auto turn = std::ranges::find(turns_, id, &Turn::id);
  return turn == turns_.end() ? nullptr : turn->flow;
}

void NicProber::take_turns() {
  next_due_ = next_look_ = Time::max();
  for (Turn& turn : turns_) {
    if (turn.look_at <= now_) {
      Probed& flow = *turn.flow;
      flow.prober.settle(now_, listening_since_);
      if (flow.prober.take_forward_loss()) tracer_.retrace(now_, turn.id);
      has_had_loss_ |= flow.prober.has_urgent_results();
      if (turn.due <= now_) {
        // Probes that a stall has missed are skipped, not made up for.
        const Duration interval = interval_of(flow.plan);
        turn.due += interval * ((now_ - turn.due) / interval + 1);
        send_probe(turn.id, flow);
      }
      turn.look_at = std::min(turn.due, flow.prober.next_timeout());
    }
    next_due_ = std::min(next_due_, turn.due);
    next_look_ = std::min(next_look_, turn.look_at);
  }
}

Time NicProber::next_wakeup() const {
  Time due = next_due_;
  if (!turns_.empty() && shortest_interval_ >= 2 * kSlowBeat)
    due += (kSlowBeat - due.time_since_epoch() % kSlowBeat) % kSlowBeat;
  return std::min({due, tracer_.next_wakeup(), bursts_.next_wakeup()});
}

bool NicProber::pins(uint32_t source_port) {
  return source_port == 0 || transport_->claim(static_cast<uint16_t>(source_port));
}

uint8_t NicProber::class_of(const Peering& flow) const {
  return flow.plan.has_traffic_class() ? static_cast<uint8_t>(flow.plan.traffic_class())
                                       : traffic_class_;
}

void NicProber::send_bursts() {
  for (const FlowId id : bursts_.take_due(now_)) {
    const auto flow = probed_.find(id);
    if (flow == probed_.end() || flow->second.prober.unanswered() > kMostUnansweredInBurst ||
        !send_probe(id, flow->second)) {
      continue;
    }
    Time& look_at = turns_[flow->second.turn].look_at;
    look_at = std::min(look_at, now_ + timeout_);
    next_look_ = std::min(next_look_, look_at);
    ++counters_.burst_probes_sent;
    period_.set_burst_probes(period_.burst_probes() + 1);
  }
}

bool NicProber::send_probe(FlowId id, Probed& flow) {
  const FlowProber::Probe probe = flow.prober.start_probe(now_);
  const uint32_t largest =
      std::min<uint32_t>(flow.plan.max_payload_bytes(), info().max_payload_bytes);
  const uint32_t wanted = sizes_[probe.size_class];
  const uint32_t size = wanted == 0 ? largest : std::min(wanted, largest);
  flow.unpinned |= !pins(flow.plan.source_port());
  ++counters_.probes_sent;
  const bool scout = flow.plan.scout();
  return send({.kind = PacketKind::kProbe,
               .size = static_cast<uint16_t>(std::max<uint32_t>(size, kHeaderBytes)),
               .flow = id,
               .sequence = probe.sequence,
               .traffic_class = class_of(flow),
               .answer_port = static_cast<uint16_t>(flow.plan.peer_source_port()),
               .unheard = probe.unheard && !scout,
               .retrace = probe.retrace && !scout,
               .scout = scout},
              flow.peer, flow.plan.source_port(), class_of(flow));
}

void NicProber::send_trace(const Tracer::Step& step) {
  const auto probed = probed_.find(step.flow);
  const auto& others = lookups_.contains(step.flow) ? lookups_ : answered_;
  const Peering& flow = probed != probed_.end() ? probed->second : others.at(step.flow);
  // From another port it would take another path.
  if (!pins(flow.plan.source_port())) return;
  ++counters_.trace_packets_sent;
  send({.kind = PacketKind::kTrace, .flow = step.flow, .sequence = step.sequence}, flow.peer,
       flow.plan.source_port(), class_of(flow), step.hop_limit);
}

// Returns false when trying again later may work.
bool NicProber::send(Packet packet, const Endpoint& to, uint32_t source_port, uint8_t traffic_class,
                     uint8_t hop_limit) {
  packet.sender = endpoint_;
  const SendTag tag{packet.kind, packet.flow, packet.sequence, packet.scout};
  const SendOutcome outcome =
      transport_->send({codec_.encode(packet, to.address), packet.size, to,
                        static_cast<uint16_t>(source_port), traffic_class, hop_limit, tag});
  if (outcome.status == SendOutcome::kNotYet) {
    on_not_sent(tag);
    return false;
  }
  if (!packet.scout && (packet.kind == PacketKind::kProbe || packet.kind == PacketKind::kAnswer)) {
    period_.set_sends(period_.sends() + 1);
    if (outcome.status == SendOutcome::kUnresolved)
      period_.set_unresolved(period_.unresolved() + 1);
    if (outcome.status == SendOutcome::kUnroutable)
      period_.set_unroutable(period_.unroutable() + 1);
  }
  if (outcome.status != SendOutcome::kSent) on_send_failed(tag, outcome.cause);
  return true;
}

void NicProber::on_sent(const SendTag& tag, Stamp stamp) {
  if (tag.kind == PacketKind::kAnswer) responder_.on_sent(tag.flow, tag.sequence, stamp);
  if (tag.kind != PacketKind::kProbe) return;
  if (Probed* flow = find_probed(tag.flow)) flow->prober.on_sent(tag.sequence, stamp);
}

void NicProber::on_not_sent(const SendTag& tag) {
  if (tag.kind == PacketKind::kAnswer) responder_.on_not_sent(tag.flow);
  if (tag.kind != PacketKind::kProbe) return;
  if (Probed* flow = find_probed(tag.flow)) flow->prober.on_not_sent(tag.sequence);
}

void NicProber::on_send_failed(const SendTag& tag, const std::string& cause) {
  if (tag.kind != PacketKind::kProbe && tag.kind != PacketKind::kAnswer) return;
  on_not_sent(tag);
  if (tag.scout) return;
  ++counters_.send_failures;
  period_.set_send_failures(period_.send_failures() + 1);
  period_.set_send_error(cause);
}

void NicProber::on_received(std::span<const uint8_t> start, size_t size, const Arrival& arrival) {
  const auto packet = codec_.decode(start, size, endpoint_.address);
  if (!packet) {
    ++counters_.dropped[index(packet.error())];
    return;
  }
  // A host answers ARP for all its addresses on every NIC, which would join planes that are apart.
  if (packet->scout && arrival.by_another_nic) {
    ++counters_.dropped[index(DropReason::kStray)];
    return;
  }
  learn_endpoint(packet->sender);
  if (packet->version != kWireVersion || packet->kind == PacketKind::kRefusal)
    return on_other_version(*packet);
  if (packet->kind == PacketKind::kProbe && !answer(*packet, arrival)) {
    ++counters_.dropped[index(DropReason::kReplayed)];
  }
  if (packet->kind != PacketKind::kAnswer) return;
  Probed* flow = find_probed(packet->flow);
  if (flow == nullptr || packet->probe_epoch != endpoint_.epoch) {
    ++counters_.dropped[index(DropReason::kStray)];
  } else if (flow->prober.on_answer(now_, *packet, arrival.stamp)) {
    on_delivered(packet->flow, *flow, arrival);
  } else {
    ++counters_.dropped[index(DropReason::kReplayed)];
  }
}

// Silence would look like a black hole, so a probe is refused aloud, and a refused one is excused.
void NicProber::on_other_version(const Packet& packet) {
  ++counters_.dropped[index(DropReason::kVersion)];
  if (packet.kind == PacketKind::kProbe) {
    // The responder only tells whether it is a replay.
    const Packet known{.flow = packet.flow, .sequence = packet.sequence, .sender = packet.sender};
    if (!responder_.on_probe(now_, known, {}, true)) return;
    send({.kind = PacketKind::kRefusal,
          .flow = packet.flow,
          .sequence = packet.sequence,
          .probe_epoch = packet.sender.epoch},
         packet.sender, packet.answer_port, packet.traffic_class);
  } else if (packet.kind == PacketKind::kAnswer || packet.kind == PacketKind::kRefusal) {
    Probed* flow = find_probed(packet.flow);
    if (flow == nullptr || packet.probe_epoch != endpoint_.epoch ||
        !flow->prober.on_refusal(packet.sequence)) {
      return;
    }
    ++counters_.probes_refused;
  }
  if (other_versions_.size() < kMostPeersNamed &&
      other_versions_.insert(packet.sender.address).second) {
    spdlog::warn(
        "the agent at {} speaks version {} of the probe protocol, and {} here speaks {}; "
        "probes between them are excused until both run the same release",
        packet.sender.address.text(), packet.version, endpoint_.address.text(), kWireVersion);
  }
}

void NicProber::on_delivered(FlowId id, Probed& flow, const Arrival& arrival) {
  ++counters_.answers_received;
  has_had_loss_ |= flow.prober.has_urgent_results();
  const bool first = !std::exchange(flow.reached, true);
  if (arrival.routers) {
    tracer_.on_length(now_, id, *arrival.routers);
  } else {
    scout_arrived_ |= first && flow.plan.scout();
  }
}

bool NicProber::answer(const Packet& probe, const Arrival& arrival) {
  const auto reply = responder_.on_probe(now_, probe, arrival.stamp, pins(probe.answer_port));
  if (!reply) return false;
  ++counters_.answers_sent;
  send(*reply, probe.sender, probe.answer_port, probe.traffic_class);
  if (arrival.routers) tracer_.on_length(now_, probe.flow, *arrival.routers);
  if (probe.retrace) tracer_.retrace(now_, probe.flow);
  return true;
}

// A peer's own packets bring its new queue pair sooner than a plan, and with no collector.
void NicProber::learn_endpoint(const Endpoint& peer) {
  for (Turn& turn : turns_) {
    if (turn.peer_epoch >= peer.epoch || turn.peer != peer.address) continue;
    turn.peer_epoch = peer.epoch;
    turn.flow->peer = peer;
    turn.flow->prober.on_retarget();
  }
}

void NicProber::on_overrun() {
  ++counters_.receive_overruns;
  period_.set_receive_overruns(period_.receive_overruns() + 1);
  listening_since_ = now_;
  responder_.on_overrun();
}

bool NicProber::has_fallen_silent(Time now) const {
  if (now < silent_from_) return false;
  Time earliest = Time::max();
  for (const auto& [id, flow] : answered_) {
    if (flow.plan.scout()) continue;
    const Time heard = responder_.last_heard(id).value_or(now);
    const Duration dark = interval_of(flow.plan) * FlowProber::kDarkAfterProbes + timeout_;
    if (now - heard > dark && now - heard < dark + kHurryFor) return true;
    earliest = std::min(earliest, (now - heard > dark ? now : heard) + dark);
  }
  silent_from_ = earliest;
  return false;
}

bool NicProber::has_urgent_news(Time now) const {
  const auto lost = [](const auto& entry) {
    return !entry.second.plan.scout() && entry.second.prober.has_urgent_results();
  };
  return responder_.has_receipts() || tracer_.has_news() || scout_arrived_ ||
         period_.send_failures() > 0 || period_.burst_probes() > 0 ||
         (has_had_loss_ && std::any_of(probed_.begin(), probed_.end(), lost)) ||
         has_fallen_silent(now);
}

void NicProber::report(Time now, wire::Report& report) {
  now_ = now;
  for (auto& [id, flow] : probed_) report_flow(flow, report);
  responder_.report(now, report);
  tracer_.report(report);
  std::erase_if(lookups_, [&](const auto& entry) { return !tracer_.has(entry.first); });
  scout_arrived_ = false;
  has_had_loss_ = false;

  wire::NicReport& nic = *report.add_nics();
  nic.Swap(&period_);
  period_.set_port(nic.port());
  nic.set_fingerprint(codec_.fingerprint(endpoint_));
  nic.set_listening_since_us(to_micros(listening_since_));
  nic.set_timestamps(info().timestamps);
}

void NicProber::report_flow(Probed& flow, wire::Report& report) {
  FlowResults results = flow.prober.take_results();
  const auto position = static_cast<int>(flow.index);
  std::copy(results.delivered.begin(), results.delivered.end(),
            report.mutable_delivered()->begin() + position * std::ssize(sizes_));
  report.set_network_rtt_ns(position, median(results.network_rtt_ns));
  report.set_host_delay_ns(position, median(results.host_delay_ns));
  if (flow.plan.scout()) return;

  wire::FlowTrouble trouble;
  for (const FlowResults::Lost& lost : results.lost) {
    wire::LostProbe& probe = *trouble.add_lost();
    probe.set_sequence(lost.sequence);
    probe.set_fate(lost.fate);
    probe.set_size_class(lost.size_class);
    probe.set_age_us(static_cast<uint64_t>((now_ - lost.sent_at).count()));
  }
  trouble.mutable_retracted()->Add(results.retracted.begin(), results.retracted.end());
  trouble.set_late(results.late);
  trouble.set_excused(results.excused);
  trouble.set_forward_unpinned(std::exchange(flow.unpinned, false));
  trouble.set_reverse_unpinned(results.reverse_unpinned);
  if (trouble.ByteSizeLong() == 0) return;
  trouble.set_index(flow.index);
  trouble.set_prober_epoch(endpoint_.epoch);
  trouble.set_target(codec_.fingerprint(flow.peer));
  *report.add_troubles() = std::move(trouble);
}

}  // namespace fabricscope::agent
