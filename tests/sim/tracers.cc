#include "tests/sim/tracers.h"

#include <algorithm>
#include <limits>

namespace fabricscope::sim {
namespace {

constexpr Duration kReplyTimeout = 500ms;
constexpr uint8_t kAttemptsPerHop = 3;
constexpr Duration kEarliestRefresh = 2min;
constexpr Duration kLatestRefresh = 10min;
constexpr Duration kRetraceAfter = 15s;
constexpr uint32_t kFirstRetrySeconds = 5;
constexpr uint32_t kLastRetrySeconds = 600;
constexpr uint32_t kTraceBytes = 96;

constexpr auto kDueSooner = [](const auto& a, const auto& b) { return a.due < b.due; };

}  // namespace

Tracers::Tracers(const Topology& topology, Machines& machines, Routing& routing, Links& links,
                 Traffic& traffic, const TraceReplies& replies, Dice dice)
    : topology_(topology),
      machines_(machines),
      routing_(routing),
      links_(links),
      traffic_(traffic),
      dice_(dice),
      tracers_(topology.nics().size()),
      wakeups_(topology.nics().size(), Time::max()),
      repliers_(topology.devices().size()) {
  for (Replier& replier : repliers_) {
    const double draw = dice_.unit();
    if (draw < replies.silent) continue;
    replier.limit = draw < replies.silent + replies.rate_limited
                        ? replies.limit
                        : std::numeric_limits<double>::infinity();
  }
}

void Tracers::set_targets(uint32_t nic, const std::vector<Target>& targets, Duration interval) {
  Tracer& tracer = tracers_[nic];
  tracer.interval = (interval + kBeat - 1us) / kBeat * kBeat;
  std::vector<Trace> traces;
  traces.reserve(targets.size());
  for (const Target& target : targets) {
    const auto known = std::find_if(tracer.traces.begin(), tracer.traces.end(),
                                    [&](const Trace& it) { return it.target.flow == target.flow; });
    const bool kept = known != tracer.traces.end() && known->target == target;
    traces.push_back(kept ? *known : Trace{target, traffic_.now()});
    if (kept || known == tracer.traces.end()) continue;
    traces.back().result = known->result;
    traces.back().asked = true;
  }
  for (const Trace& it : tracer.traces) {
    if (it.target.source_port != 0) traces.push_back(it);
  }
  tracer.traces = std::move(traces);
  std::erase_if(tracer.under_way, [&](const Progress& it) {
    return it.target.source_port == 0 &&
           std::find(targets.begin(), targets.end(), it.target) == targets.end();
  });
  wakeups_[nic] = tracer.next_send;
}

void Tracers::look_up(PortId from, const wire::Lookup& lookup) {
  const PortId peer =
      topology_.find_address(IpAddress::from_bytes(lookup.peer().address()).value()).value();
  const uint32_t nic = machines_.nic_of_port[index(from)];
  tracers_[nic].traces.push_back(
      {.target = {.flow = lookup.id(),
                  .slot = number(peer),
                  .switches = static_cast<uint8_t>(lookup.switches()),
                  .source_port = static_cast<uint16_t>(lookup.source_port())},
       .due = traffic_.now(),
       .asked = true});
  wakeups_[nic] = tracers_[nic].next_send;
}

void Tracers::forget(uint32_t nic) {
  Tracer& tracer = tracers_[nic];
  tracer.under_way.clear();
  for (Trace& trace : tracer.traces) trace = {trace.target, traffic_.now()};
  wakeups_[nic] = tracer.next_send = traffic_.now();
}

void Tracers::retrace(uint32_t nic, uint32_t slot) {
  for (Trace& trace : tracers_[nic].traces) {
    if (trace.target.slot != slot || trace.target.source_port != 0 || trace.due == Time::max())
      continue;
    trace.lossy = true;
    trace.due = std::min(trace.due, std::max(traffic_.now(), trace.finished_at + kRetraceAfter));
    wakeups_[nic] = std::min(wakeups_[nic], std::max(trace.due, tracers_[nic].next_send));
  }
}

void Tracers::advance(Time from) {
  const Time to = traffic_.now();
  if (from.time_since_epoch() % 1s == Duration()) {
    for (Replier& replier : repliers_) replier.asked_before = std::exchange(replier.asked, 0);
  }
  for (uint32_t nic = 0; nic < wakeups_.size(); ++nic) {
    if (wakeups_[nic] >= to || !machines_.nics[nic].awake()) continue;
    Time now = std::max(from, wakeups_[nic]);
    while (now < to) now = act(nic, now);
    wakeups_[nic] = now;
  }
  for (const Traffic::Retrace& it : traffic_.take_retraces()) retrace(it.nic, it.slot);
}

// Does one thing, finishing what has been begun first. Returns when to act next.
Time Tracers::act(uint32_t nic, Time now) {
  Tracer& tracer = tracers_[nic];
  auto progress = std::min_element(tracer.under_way.begin(), tracer.under_way.end(), kDueSooner);
  if (progress == tracer.under_way.end() || progress->due > now) {
    const Time resumes = progress == tracer.under_way.end() ? Time::max() : progress->due;
    const auto trace =
        std::min_element(tracer.traces.begin(), tracer.traces.end(),
                         [&](const Trace& a, const Trace& b) { return a.rank(now) < b.rank(now); });
    if (trace == tracer.traces.end()) return resumes;
    if (trace->due > now) return std::min(resumes, trace->due);
    trace->due = Time::max();
    progress = tracer.under_way.insert(tracer.under_way.end(), {trace->target, now});
  }
  uint32_t reply = kNoReply;
  if (progress->attempts < kAttemptsPerHop) {
    tracer.next_send = now + std::max(tracer.interval, kBeat);
    reply = send(nic, *progress, now);
    if (reply == kNoReply) {
      ++progress->attempts;
      progress->due = now + kReplyTimeout;
      return tracer.next_send;
    }
  }
  progress->hops[progress->known++] = reply;
  progress->attempts = 0;
  progress->due = now;
  if (progress->known == progress->target.switches) {
    finish(nic, *progress, now);
    tracer.under_way.erase(progress);
  }
  return std::max(now, tracer.next_send);
}

// Returns the port that answers.
uint32_t Tracers::send(uint32_t nic, const Progress& progress, Time now) {
  const Nic& sender = machines_.nics[nic];
  const Target& target = progress.target;
  Packet packet{now, 0, kTraceBytes, kTrafficClass};
  Route route;
  if (target.source_port != 0) {
    packet.tuple = LiveFlow::tuple_of(sender.port, PortId{target.slot}, target.source_port);
    route = routing_.route(sender.port, PortId{target.slot}, packet.tuple);
  } else {
    const LiveFlow& flow = traffic_.flows()[target.slot];
    packet.tuple = flow.tuple(target.leg);
    packet.traffic_class = flow.traffic_class;
    route = traffic_.next_route(flow, target.leg);
  }
  const size_t links = progress.known + 1U;
  if (sender.no_route > 0 || links > route.length - (route.arrives ? 1U : 0U)) return kNoReply;
  if (!links_.carry(route, links, packet)) return kNoReply;

  const PortId ingress = to_port(route.links[progress.known]);
  const DeviceId device = topology_.owner(ingress);
  Replier& replier = repliers_[index(device)];
  ++replier.asked;
  if (replier.limit == 0 || !dice_.chance(replier.limit / std::max(replier.asked_before, 1.0))) {
    return kNoReply;
  }
  // Noise is too brief to take all three attempts, so only a fault makes the way back matter.
  if (links_.has_faults()) {
    packet.tuple = mix(number(ingress), number(sender.port));
    packet.traffic_class = 0;
    const Route back = routing_.route_from_switch(device, sender.port, packet.tuple);
    if (!back.arrives || !links_.carry(back, back.length, packet)) return kNoReply;
  }
  return number(ingress);
}

void Tracers::finish(uint32_t nic, const Progress& progress, Time now) {
  Tracer& tracer = tracers_[nic];
  Trace& trace = *std::find_if(tracer.traces.begin(), tracer.traces.end(),
                               [&](const Trace& it) { return it.target == progress.target; });
  const uint32_t host = machines_.nics[nic].host;
  Host& owner = machines_.hosts[host];
  if (progress.target.source_port != 0) {
    write(owner, progress, false);
    machines_.clocks[host].has_news = true;
    tracer.traces.erase(tracer.traces.begin() + (&trace - tracer.traces.data()));
    return;
  }
  uint64_t digest = 0;
  bool complete = true;
  for (size_t hop = 0; hop < progress.known; ++hop) {
    digest = mix(digest, progress.hops[hop]);
    complete &= progress.hops[hop] != kNoReply;
  }
  trace.retry_seconds =
      complete ? 0 : std::clamp(trace.retry_seconds * 2, kFirstRetrySeconds, kLastRetrySeconds);
  trace.due = now + (complete ? dice_.between(kEarliestRefresh, kLatestRefresh)
                              : std::chrono::seconds(trace.retry_seconds));

  write(owner, progress, std::exchange(trace.finished_at, now) >= owner.period_start);
  const uint32_t before = std::exchange(trace.result, static_cast<uint32_t>(digest) | 1);
  if (before == 0) ++owner.first_traces;
  // Where tracing is slow, a report for every first trace would be most of the log.
  const bool is_news =
      before == 0 ? tracer.interval * progress.known <= 1s : before != trace.result;
  machines_.clocks[host].has_news |= std::exchange(trace.asked, false) || is_news;
  trace.lossy = false;
}

void Tracers::write(Host& host, const Progress& progress, bool replaces) const {
  auto& traces = *host.period.mutable_traces();
  const auto same = [&](const wire::Trace& it) { return it.flow() == progress.target.flow; };
  const auto earlier = replaces ? std::find_if(traces.begin(), traces.end(), same) : traces.end();
  wire::Trace& entry = earlier != traces.end() ? *earlier : *traces.Add();
  entry.set_flow(progress.target.flow);
  entry.set_reverse(progress.target.leg == 1);
  entry.clear_hops();
  for (size_t hop = 0; hop < progress.known; ++hop) {
    const uint32_t port = progress.hops[hop];
    entry.add_hops(port == kNoReply ? "" : topology_.port(PortId{port}).address.value().bytes());
  }
}

double Tracers::traced_share() const {
  double legs = 0;
  double traced = 0;
  for (const Tracer& tracer : tracers_) {
    legs += static_cast<double>(tracer.traces.size());
    for (const Trace& trace : tracer.traces) traced += trace.result != 0 ? 1 : 0;
  }
  for (const Host& host : machines_.hosts) traced -= host.first_traces;
  return legs > 0 ? traced / legs : 0;
}

}  // namespace fabricscope::sim
