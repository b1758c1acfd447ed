#include "agent/probe/tracer.h"

#include <algorithm>

namespace fabricscope::agent {

void Tracer::set_targets(Time now, const std::map<FlowId, Target>& targets, Duration interval) {
  interval_ = interval;
  std::erase_if(traces_, [&](const auto& entry) { return !targets.contains(entry.first); });
  for (const auto& [flow, target] : targets) {
    const auto [entry, fresh] = traces_.try_emplace(flow, Trace{target, now});
    Trace& trace = entry->second;
    if (!fresh && target != trace.target) {
      trace = {.target = target, .due = now, .asked = target.serial != trace.target.serial};
    }
  }
}

void Tracer::retrace(Time now, FlowId flow) {
  const auto found = traces_.find(flow);
  if (found == traces_.end() || found->second.awaited) return;
  Trace& trace = found->second;
  trace.lossy = true;
  trace.due = std::min(trace.due, std::max(now, trace.finished_at + options_.retrace_interval));
}

// A reply may say no more than the port and the peer, so two such packets are never out together.
bool Tracer::must_wait(const Trace& trace) const {
  return std::any_of(traces_.begin(), traces_.end(), [&](const auto& entry) {
    const Trace& other = entry.second;
    return other.awaited && other.target.peer == trace.target.peer &&
           other.target.source_port == trace.target.source_port;
  });
}

std::optional<Tracer::Step> Tracer::next_step(Time now) {
  for (auto& [flow, trace] : traces_) {
    if (!trace.awaited || trace.due > now) continue;
    trace.awaited.reset();
    if (trace.attempts >= options_.attempts_per_hop) record_hop(now, trace, std::nullopt);
  }
  if (now < next_send_) return std::nullopt;

  // Finish what has been begun, then what somebody is waiting for, then new legs, then refreshes.
  const auto rank = [](const Trace& trace) {
    return std::tuple(trace.hops.empty() && trace.attempts == 0, !trace.asked && !trace.lossy,
                      !trace.last_result.empty(), trace.due);
  };
  std::pair<const FlowId, Trace>* chosen = nullptr;
  for (auto& entry : traces_) {
    if (entry.second.due > now || must_wait(entry.second)) continue;
    if (chosen == nullptr || rank(entry.second) < rank(chosen->second)) chosen = &entry;
  }
  if (chosen == nullptr) return std::nullopt;
  Trace& trace = chosen->second;
  ++trace.attempts;
  trace.awaited = ++last_sequence_;
  trace.due = now + options_.reply_timeout;
  next_send_ = now + interval_;
  return Step{chosen->first, static_cast<uint8_t>(trace.hops.size() + 1), last_sequence_};
}

void Tracer::on_hop(Time now, const HopReply& reply) {
  const auto sequence = quoted_sequence(reply.quote);
  for (auto& [flow, trace] : traces_) {
    if (trace.awaited && trace.target.peer == reply.destination &&
        trace.target.source_port == reply.source_port && (!sequence || sequence == trace.awaited)) {
      record_hop(now, trace, reply.from);
      return;
    }
  }
}

void Tracer::record_hop(Time now, Trace& trace, std::optional<IpAddress> hop) {
  trace.hops.push_back(hop);
  trace.attempts = 0;
  trace.awaited.reset();
  trace.due = now;
  if (trace.hops.size() < trace.target.switches) return;

  const bool complete = std::count(trace.hops.begin(), trace.hops.end(), std::nullopt) == 0;
  trace.retry_after =
      complete ? Duration()
               : std::clamp(trace.retry_after * 2, options_.first_retry, options_.refresh_interval);
  std::uniform_int_distribution refresh_us(options_.earliest_refresh.count(),
                                           options_.refresh_interval.count());
  trace.due = now + (complete ? Duration(refresh_us(random_)) : trace.retry_after);
  trace.finished_at = now;
  const bool quick = interval_ * trace.target.switches <= options_.quick_trace;
  has_news_ |= trace.asked || (trace.last_result.empty() ? quick : trace.hops != trace.last_result);
  trace.asked = false;
  trace.lossy = false;
  trace.last_result = std::exchange(trace.hops, {});
  trace.unreported = true;
}

Time Tracer::next_wakeup() const {
  Time earliest = Time::max();
  for (const auto& [flow, trace] : traces_) earliest = std::min(earliest, trace.due);
  return std::max(earliest, next_send_);
}

void Tracer::report(wire::Report& report) {
  for (auto& [flow, trace] : traces_) {
    if (!std::exchange(trace.unreported, false)) continue;
    wire::Trace& entry = *report.add_traces();
    entry.set_flow(number(flow));
    entry.set_reverse(trace.target.reverse);
    for (const auto& hop : trace.last_result) entry.add_hops(hop ? hop->bytes() : "");
  }
  has_news_ = false;
}

}  // namespace fabricscope::agent
