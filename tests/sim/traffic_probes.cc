// What happens to each probe of a watched flow, and how a flow is reported.
#include <algorithm>

#include "tests/sim/traffic.h"

namespace fabricscope::sim {
namespace {

constexpr Duration kBurstBeat = 4ms;
constexpr uint32_t kMostUnansweredInBurst = 128;
constexpr uint32_t kSilentAfterProbes = 4;
constexpr Duration kHurryFor = 10s;
// Of one sample, as a share of its usual value. A median of several varies less.
constexpr double kRttJitter = 0.08;
constexpr double kHostDelayJitter = 0.5;

// The median of `samples` values: `waits`, and zeros for the rest.
double median_wait(std::vector<float>& waits, uint32_t samples) {
  const std::ptrdiff_t rank = std::ssize(waits) - (samples - samples / 2);
  if (rank < 0) return 0;
  std::nth_element(waits.begin(), waits.begin() + rank, waits.end());
  return waits[rank];
}

uint32_t to_report_ns(double nanoseconds) {
  return static_cast<uint32_t>(std::clamp(nanoseconds, 1.0, 4e9));
}

}  // namespace

const LiveFlow* Traffic::burst(uint32_t host, const wire::Burst& burst) {
  const auto slot = flows_.find(burst.flow());
  if (!slot || burst.probes() == 0) return nullptr;
  LiveFlow& flow = flows_[*slot];
  const Nic& nic = machines_.nics[flow.senders[0]];
  if (!flow.planned[0] || nic.host != host || !nic.open) return nullptr;
  watch(*slot);
  Exchange& exchange = *flow.exchange;
  exchange.burst_left += burst.probes();
  exchange.burst_gap = Duration(1s) / exchange.burst_left;
  exchange.burst_due = now_ + dice_.between(Duration(), exchange.burst_gap);
  return &flow;
}

bool Traffic::try_send(uint32_t nic) {
  ++machines_.sends[nic];
  Nic& sender = machines_.nics[nic];
  if (sender.no_route == 0) return true;
  ++sender.refused;
  machines_.clocks[sender.host].has_news = true;
  return false;
}

std::optional<double> Traffic::carry(const LiveFlow& flow, size_t leg, uint32_t sequence, Time at) {
  const Route route = next_route(flow, leg);
  if (!route.arrives) return std::nullopt;
  const uint32_t wanted = sizes_[sequence % sizes_.size()];
  const uint32_t largest = flow.max_payload_bytes;
  return links_.carry(
      route, route.length,
      {at, flow.tuple(leg), wanted == 0 ? largest : std::min(wanted, largest), flow.traffic_class});
}

void Traffic::send_probe(uint32_t slot, Time due, bool in_burst) {
  LiveFlow& flow = flows_[slot];
  Exchange& exchange = *flow.exchange;
  Nic& prober = machines_.nics[flow.senders[0]];
  // Probes of one beat leave together, and so meet the same moment's conditions.
  const Duration beat = in_burst || exchange.burst_left > 0 ? kBurstBeat : kBeat;
  const Time at = due - (due.time_since_epoch() + machines_.hosts[prober.host].skew) % beat;
  const Exchange::Probe probe = exchange.start(flow.next_sequence++, at);
  ++(in_burst ? totals_.burst : totals_.routine);
  if (in_burst) {
    ++prober.burst_probes;
    machines_.clocks[prober.host].has_news = true;
  }

  std::array<bool, 2> doomed{};
  if (probe.sequence >= flow.background_loss_at) {
    const double out = background(flow.routes[0]);
    doomed[dice_.chance(out / (out + background(flow.routes[1]))) ? 0 : 1] = true;
    draw_background_loss(flow);
  }
  if (!try_send(flow.senders[0])) return exchange.refuse();
  const auto waited_ns = doomed[0] ? std::nullopt : carry(flow, 0, probe.sequence, at);
  Nic& responder = machines_.nics[flow.senders[1]];
  if (waited_ns && responder.awake() && exchange.queued.empty()) {
    if (respond(slot, probe, at, *waited_ns, doomed[1])) return;
  } else if (waited_ns && responder.open && responder.queued++ < kReceiveQueue) {
    exchange.queued.push_back(probe);
  }
  exchange.await(probe);
}

// Returns whether the prober got the answer.
bool Traffic::respond(uint32_t slot, const Exchange::Probe& probe, Time at, double waited_ns,
                      bool answer_is_doomed) {
  LiveFlow& flow = flows_[slot];
  Exchange& exchange = *flow.exchange;
  Nic& responder = machines_.nics[flow.senders[1]];
  exchange.hear(probe, at);
  if (std::exchange(exchange.reverse_loss, false)) retraces_.push_back({flow.senders[1], slot});
  const bool sent = try_send(flow.senders[1]);
  if (probe.unheard) {
    wire::Receipt& receipt = responder.receipts[flow.id];
    receipt.set_flow(flow.id);
    receipt.set_prober_epoch(machines_.nics[flow.senders[0]].epoch);
    receipt.set_answers_failed(receipt.answers_failed() || !sent);
    exchange.write_receipt(receipt);
    machines_.clocks[responder.host].has_news = true;
  }
  if (!sent) ++exchange.failed_answers;
  const auto back_ns =
      sent && !answer_is_doomed ? carry(flow, 1, probe.sequence, at) : std::nullopt;
  if (!back_ns) return false;
  if (!exchange.answer(probe, at, responder.vouch + exchange.failed_answers)) return true;

  ++flow.delivered[probe.sequence % sizes_.size()];
  Exchange::Results& results = exchange.results;
  if (waited_ns + *back_ns > 0) {
    results.network_waits_ns.push_back(static_cast<float>(waited_ns + *back_ns));
  }
  if (at > probe.at) {
    results.host_waits_ns.push_back(static_cast<float>(to_seconds(at - probe.at) * 1e9));
  }
  return true;
}

void Traffic::send_due_probes(uint32_t slot, Time to) {
  LiveFlow& flow = flows_[slot];
  Exchange& exchange = *flow.exchange;
  // Probes that a stall has missed are skipped, not made up for.
  const bool awake = machines_.nics[flow.senders[0]].awake();
  for (;;) {
    const bool in_burst = exchange.burst_left > 0 && exchange.burst_due < flow.due;
    const Time due = in_burst ? exchange.burst_due : flow.due;
    if (due >= to) return;
    if (in_burst) {
      --exchange.burst_left;
      exchange.burst_due += exchange.burst_gap;
      if (exchange.unanswered(flow.next_sequence) > kMostUnansweredInBurst) continue;
    } else {
      flow.due += Duration(flow.interval_us);
    }
    if (awake) send_probe(slot, due, in_burst);
  }
}

void Traffic::follow(uint32_t slot, Time to) {
  LiveFlow& flow = flows_[slot];
  Exchange& exchange = *flow.exchange;
  const Nic& prober = machines_.nics[flow.senders[0]];
  const Nic& responder = machines_.nics[flow.senders[1]];
  if (!responder.open) exchange.queued.clear();
  if (prober.awake() && responder.awake()) {
    for (const Exchange::Probe& probe : std::exchange(exchange.queued, {})) {
      respond(slot, probe, now_, 0, false);
    }
  }
  send_due_probes(slot, to);
  if (prober.awake()) {
    if (exchange.settle(to, prober.listening_since) || !exchange.results.retracted.empty()) {
      machines_.clocks[prober.host].has_news = true;
    }
    if (std::exchange(exchange.forward_loss, false)) retraces_.push_back({flow.senders[0], slot});
  }
  if (const auto heard_at = exchange.heard_at(); heard_at && flow.planned[1] && responder.open) {
    const Duration silence =
        to - *heard_at - Duration(flow.interval_us) * kSilentAfterProbes - timeout_;
    if (silence > Duration() && silence < kHurryFor)
      machines_.clocks[responder.host].hurried = true;
  }
  flow.busy = exchange.is_waiting() || exchange.burst_left > 0 || !prober.awake() ||
              exchange.unanswered(flow.next_sequence) > 0;
  if (!flow.busy && exchange.results.empty() && !exchange.reverse_loss && is_calm(flow)) {
    flow.exchange.reset();
  }
}

void Traffic::report(const std::vector<uint32_t>& slots, wire::Report& report) {
  const auto count = static_cast<int>(slots.size());
  report.mutable_delivered()->Reserve(count * static_cast<int>(sizes_.size()));
  report.mutable_network_rtt_ns()->Reserve(count);
  report.mutable_host_delay_ns()->Reserve(count);
  for (const uint32_t slot : slots) {
    __builtin_prefetch(&flows_[slot].due);
    __builtin_prefetch(&flows_[slot].planned);
  }
  for (const uint32_t slot : slots) report_flow(slot, report);
}

void Traffic::report_flow(uint32_t slot, wire::Report& report) {
  LiveFlow& flow = flows_[slot];
  catch_up(flow);
  // What a closed NIC had yet to report went with it.
  if (flow.exchange && !machines_.nics[flow.senders[0]].open) {
    flow.delivered = {};
    flow.exchange->results = {};
  }
  uint32_t samples = 0;
  for (size_t size = 0; size < sizes_.size(); ++size) {
    report.add_delivered(flow.delivered[size]);
    samples += std::exchange(flow.delivered[size], 0);
  }
  double rtt_ns = 0;
  double host_delay_ns = 0;
  if (samples > 0) {
    // Queues only ever add, so the jitter leans one way.
    const double spread = 1 / std::sqrt(samples);
    const double draw = dice_.unit();
    rtt_ns = flow.rtt_ns * (1 + kRttJitter * spread * 3 * draw * draw);
    host_delay_ns = flow.host_delay_ns * (1 + kHostDelayJitter * spread * dice_.unit());
  }
  if (flow.exchange) {
    Exchange::Results& results = flow.exchange->results;
    if (samples > 0) {
      rtt_ns += median_wait(results.network_waits_ns, samples);
      host_delay_ns += median_wait(results.host_waits_ns, samples);
    }
    if (results.has_trouble()) {
      wire::FlowTrouble& trouble = *report.add_troubles();
      trouble.set_index(report.network_rtt_ns_size());
      report_trouble(flow, trouble);
    }
    results = {};
  } else if (nears_background_loss(flow)) {
    watch(slot);
  }
  report.add_network_rtt_ns(samples > 0 ? to_report_ns(rtt_ns) : 0);
  report.add_host_delay_ns(samples > 0 ? to_report_ns(host_delay_ns) : 0);
}

void Traffic::report_trouble(const LiveFlow& flow, wire::FlowTrouble& trouble) const {
  const Exchange::Results& results = flow.exchange->results;
  for (const Exchange::Lost& lost : results.lost) {
    wire::LostProbe& probe = *trouble.add_lost();
    probe.set_sequence(lost.probe.sequence);
    probe.set_fate(lost.fate);
    probe.set_size_class(static_cast<uint32_t>(lost.probe.sequence % sizes_.size()));
    probe.set_age_us(static_cast<uint64_t>((now_ - lost.probe.at).count()));
  }
  trouble.mutable_retracted()->Add(results.retracted.begin(), results.retracted.end());
  trouble.set_late(results.late);
  trouble.set_excused(results.excused);
  trouble.set_prober_epoch(machines_.nics[flow.senders[0]].epoch);
  trouble.set_target(machines_.nics[flow.senders[1]].fingerprint());
}

}  // namespace fabricscope::sim
