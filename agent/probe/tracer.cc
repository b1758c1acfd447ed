#include "agent/probe/tracer.h"

#include <algorithm>

namespace fabricscope::agent {

void Tracer::set_targets(Time now, const std::map<FlowId, Target>& targets, Duration interval) {
  interval_ = interval;
  earliest_due_.reset();
  std::erase_if(traces_, [&](const auto& entry) {
    return !entry.second.target.once && !targets.contains(entry.first);
  });
  of_flows_.clear();
  for (const auto& [flow, target] : targets) {
    const auto [entry, fresh] = traces_.try_emplace(flow);
    Trace& trace = entry->second;
    of_flows_[flow] = &trace;
    if (!fresh && target == trace.target) continue;
    const bool same_way = target.peer == trace.target.peer;
    const std::optional<uint8_t> length = same_way ? trace.length : std::nullopt;
    trace = {.target = target,
             .due = target.scout && !length ? Time::max() : now,
             .length = length,
             .heard_at = same_way ? trace.heard_at : Time(),
             .goal = length ? *length : target.switches,
             .asked = !fresh && target.serial != trace.target.serial};
  }
}

void Tracer::look_up(Time now, FlowId id, Target target) {
  target.once = true;
  earliest_due_.reset();
  traces_.try_emplace(id,
                      Trace{.target = target, .due = now, .goal = target.switches, .asked = true});
}

void Tracer::retrace(Time now, FlowId flow) {
  const auto found = traces_.find(flow);
  if (found == traces_.end()) return;
  Trace& trace = found->second;
  if (trace.awaited || trace.target.scout || !trace.needs_packets()) return;
  trace.lossy = true;
  earliest_due_.reset();
  trace.due = std::min(trace.due, std::max(now, trace.finished_at + options_.retrace_interval));
}

void Tracer::on_length(Time now, FlowId flow, uint8_t routers) {
  const auto found = of_flows_.find(flow);
  if (found == of_flows_.end()) return;
  Trace& trace = *found->second;
  trace.heard_at = now;
  if (trace.length == routers) {
    if (!trace.whole && now - trace.finished_at <= options_.vouched_within)
      compare_length(now, trace);
    return;
  }
  earliest_due_.reset();
  const bool first = !std::exchange(trace.length, routers).has_value();
  if (trace.under_way() && !first) return;
  trace.goal = routers;
  if (trace.under_way()) {
    if (trace.hops.size() >= trace.goal) finish(now, trace);
  } else if (trace.last_result) {
    compare_length(now, trace);
  } else {
    trace.due = std::min(trace.due, now);
  }
}

void Tracer::compare_length(Time now, Trace& trace) {
  if (!trace.length || !trace.last_result) return;
  if (trace.last_result->size() == *trace.length) {
    if (std::exchange(trace.whole, true)) return;
    trace.unreported = true;
    has_news_ |= trace.target.scout;
  } else if (!std::exchange(trace.resized, true)) {
    earliest_due_.reset();
    const Time soonest = std::max(now, trace.next_resize);
    trace.due = std::min(trace.due, soonest);
    trace.next_resize = std::max(now, trace.due) + options_.retrace_interval;
  }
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
  if (now < earliest_due()) return std::nullopt;
  earliest_due_.reset();
  for (auto& [flow, trace] : traces_) {
    if (trace.due > now) continue;
    if (trace.awaited) {
      trace.awaited.reset();
      if (trace.attempts >= options_.attempts_per_hop) record_hop(now, trace, std::nullopt);
    }
    if (trace.due <= now && !trace.needs_packets()) finish(now, trace);
  }
  if (now < next_send_) return std::nullopt;

  // Finish what has been begun, then what somebody is waiting for, then new legs, then refreshes.
  const auto rank = [](const Trace& trace) {
    return std::tuple(!trace.under_way(), !trace.asked && !trace.lossy && !trace.resized,
                      trace.last_result.has_value(), trace.due);
  };
  std::pair<const FlowId, Trace>* chosen = nullptr;
  for (auto& entry : traces_) {
    if (entry.second.due > now || !entry.second.needs_packets() || must_wait(entry.second))
      continue;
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
  earliest_due_.reset();
  trace.hops.push_back(hop);
  trace.attempts = 0;
  trace.awaited.reset();
  trace.due = now;
  if (trace.hops.size() >= trace.goal) finish(now, trace);
}

void Tracer::finish(Time now, Trace& trace) {
  trace.hops.resize(trace.goal);
  trace.attempts = 0;
  trace.awaited.reset();
  const bool complete = std::count(trace.hops.begin(), trace.hops.end(), std::nullopt) == 0;
  trace.retry_after =
      complete ? Duration()
               : std::clamp(trace.retry_after * 2, options_.first_retry, options_.refresh_interval);
  std::uniform_int_distribution refresh_us(options_.earliest_refresh.count(),
                                           options_.refresh_interval.count());
  trace.due = now + (complete ? Duration(refresh_us(random_)) : trace.retry_after);
  if (trace.target.source_port == 0 || trace.target.once) trace.due = Time::max();
  trace.finished_at = now;
  const bool quick =
      interval_ * std::max(trace.goal, trace.target.switches) <= options_.quick_trace;
  has_news_ |= trace.asked ||
               (trace.last_result ? trace.hops != *trace.last_result : quick || trace.target.scout);
  trace.asked = false;
  trace.lossy = false;
  trace.resized = false;
  // With the peer gone, packets may follow a default route to some other switch.
  const bool peer_is_there = now - trace.heard_at <= options_.heard_within;
  trace.whole = peer_is_there && trace.length == trace.goal;
  trace.last_result = std::exchange(trace.hops, {});
  trace.unreported = true;
  if (trace.length && std::exchange(trace.goal, *trace.length) != *trace.length)
    compare_length(now, trace);
}

Time Tracer::earliest_due() const {
  if (earliest_due_) return *earliest_due_;
  Time earliest = Time::max();
  for (const auto& [flow, trace] : traces_) earliest = std::min(earliest, trace.due);
  return earliest_due_.emplace(earliest);
}

Time Tracer::next_wakeup() const { return std::max(earliest_due(), next_send_); }

void Tracer::report(wire::Report& report) {
  for (auto& [flow, trace] : traces_) {
    if (!std::exchange(trace.unreported, false) || !trace.last_result) continue;
    wire::Trace& entry = *report.add_traces();
    entry.set_flow(number(flow));
    entry.set_reverse(trace.target.reverse);
    entry.set_whole(trace.whole);
    for (const auto& hop : *trace.last_result) entry.add_hops(hop ? hop->bytes() : "");
  }
  std::erase_if(traces_, [](const auto& entry) {
    return entry.second.target.once && entry.second.last_result;
  });
  earliest_due_.reset();
  has_news_ = false;
}

}  // namespace fabricscope::agent
