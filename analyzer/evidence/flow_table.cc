#include "analyzer/evidence/flow_table.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace fabricscope::analyzer {
namespace {

// A plan differs from the last by a few flows, so a kept flow is found within this many places.
constexpr size_t kNearby = 16;
// Old reports and losses are cleared about once in this many seconds.
constexpr int64_t kSweepSeconds = 10;
// An overloaded collector may go on making plans, and not listening, for any length of time.
constexpr size_t kPlansKeptThroughOutage = 16;

// More probes a second than any plan gives a flow. A burst keeps a host's caches warm, so its round
// trips would teach too low a baseline.
constexpr double kBurstPace = 30;
constexpr uint64_t kSteadyMissingOneIn = 50;
constexpr uint64_t kSmallestBurstSeen = 8;

double share_within(const Interval& period, const Interval& interval) {
  if (period.from >= interval.from && period.to <= interval.to) return 1;
  if (period.length() <= Duration()) return interval.contains(period.from) ? 1 : 0;
  const Duration overlap = std::min(period.to, interval.to) - std::max(period.from, interval.from);
  return std::max(0.0, to_seconds(overlap) / to_seconds(period.length()));
}

// Whether the report's deliveries came at the plan's even pace.
bool is_steady(const wire::Report& report, uint64_t delivered) {
  uint64_t missing = 0;
  for (const wire::FlowTrouble& it : report.troubles()) missing += it.lost_size() + it.excused();
  return report.stalls() == 0 && missing * kSteadyMissingOneIn <= delivered;
}

// Moves the counts of the flows that delivered far more than `routine` out of the period.
void take_out_bursts(HostProbes::Period& period, uint64_t routine, HostProbes& host) {
  const HostProbes::Layout& layout = *period.layout;
  const auto sizes = std::ssize(layout.sizes);
  auto counts = period.delivered.begin();
  for (const FlowSlot slot : layout.slots) {
    if (std::accumulate(counts, counts + sizes, 0U) > 2 * routine + kSmallestBurstSeen) {
      host.bursts[slot].push_back({period.interval, {counts, counts + sizes}});
      std::fill_n(counts, sizes, 0);
    }
    counts += sizes;
  }
}

// A lost answer proves that its probe arrived; a lost probe had no answer to lose.
Tally effect_of(const Loss& loss, Direction direction) {
  if (loss.direction == direction) return {1, 1};
  return {loss.direction == Direction::kReverse ? 1.0 : 0.0, 0};
}

}  // namespace

FlowTable::FlowTable(const Routes& routes)
    : routes_(routes),
      legs_(routes),
      hosts_(routes.topology().devices().size()),
      longest_slow_(hosts_.size()) {}

FlowSlot FlowTable::adopt(const wire::PlanRecord::Flow& record, DeviceId host) {
  const Topology& topology = routes_.topology();
  const PortId src{record.src()};
  const PortId dst{record.dst()};
  if (std::max(record.src(), record.dst()) >= topology.link_count() ||
      topology.owner(src) != host || !topology.is_nic(dst)) {
    return kNoSlot;
  }
  const auto [known, fresh] = slots_.try_emplace(FlowId{record.id()});
  if (!fresh) {
    ProbedFlow& flow = flows_[index(known->second)];
    if (flow.src() != src) return kNoSlot;
    flow.retired_at = Time();
    return known->second;
  }
  if (free_slots_.empty()) {
    free_slots_.push_back(FlowSlot{static_cast<uint32_t>(flows_.size())});
    flows_.emplace_back();
    is_lossy_.resize(2 * flows_.size());
  }
  const FlowSlot slot = known->second = free_slots_.back();
  free_slots_.pop_back();
  ProbedFlow& flow = flows_[index(slot)] = {FlowId{record.id()}, {src, dst}};
  flow.legs[0].source_port = static_cast<uint16_t>(record.forward_port());
  flow.legs[1].source_port = static_cast<uint16_t>(record.reverse_port());
  if (record.has_traffic_class()) flow.traffic_class = static_cast<uint8_t>(record.traffic_class());
  for (const Direction direction : kDirections) {
    const LegId leg = leg_of(slot, direction);
    legs_.set(leg, routes_.path(sender(leg), receiver(leg)));
  }
  return slot;
}

void FlowTable::add_plan(Time at, DeviceId device, const wire::PlanRecord& record) {
  HostProbes& host = hosts_[index(device)];
  const auto is_known = [&](const HostProbes::Plan& it) { return it.version == record.version(); };
  if (std::any_of(host.plans.begin(), host.plans.end(), is_known)) return;
  const auto before =
      host.plans.empty() ? std::make_shared<const HostProbes::Layout>() : host.plans.back().layout;

  HostProbes::Layout layout{.sizes = {record.sizes().begin(), record.sizes().end()},
                            .timeout = Duration(record.timeout_us())};
  std::vector<HostProbes::Current> current;
  layout.slots.reserve(record.flows_size());
  layout.links.reserve(record.flows_size());
  current.reserve(record.flows_size());
  std::vector<bool> kept(host.current.size());
  size_t next = 0;
  for (const wire::PlanRecord::Flow& entry : record.flows()) {
    std::optional<size_t> was;
    for (size_t near = next; !was && near < std::min(next + kNearby, kept.size()); ++near) {
      if (host.current[near].id == FlowId{entry.id()}) was = near;
    }
    const FlowSlot slot = was ? before->slots[*was] : adopt(entry, device);
    if (!was && slot != kNoSlot) was = before->position_of(slot);
    layout.slots.push_back(slot);
    if (was) {
      layout.links.push_back(before->links[*was]);
      current.push_back(host.current[*was]);
      kept[*was] = true;
      next = *was + 1;
    } else {
      const uint32_t links =
          slot == kNoSlot ? 0 : legs_.path(leg_of(slot, Direction::kForward)).length();
      layout.links.push_back(static_cast<uint8_t>(links));
      current.push_back({FlowId{entry.id()}});
    }
  }
  for (size_t position = 0; position < kept.size(); ++position) {
    const FlowSlot slot = before->slots[position];
    if (kept[position] || slot == kNoSlot || flow(slot).retired()) continue;
    flows_[index(slot)].retired_at = at;
    host.plans.back().dropped.push_back(slot);
  }
  if (!host.plans.empty()) host.plans.back().replaced_at = at;
  const bool same = layout.slots == before->slots && layout.sizes == before->sizes &&
                    layout.timeout == before->timeout;
  host.plans.push_back(
      {record.version(),
       same ? before : std::make_shared<const HostProbes::Layout>(std::move(layout))});
  host.current = std::move(current);
}

bool FlowTable::add_report(DeviceId device, const wire::Report& report, Interval period) {
  HostProbes& host = hosts_[index(device)];
  const auto plan = std::find_if(host.plans.rbegin(), host.plans.rend(), [&](const auto& it) {
    return it.version == report.plan_version();
  });
  if (plan == host.plans.rend()) return false;
  const HostProbes::Layout& layout = *plan->layout;
  const size_t flows = layout.slots.size();
  const size_t sizes = layout.sizes.size();
  if (static_cast<size_t>(report.delivered_size()) != flows * sizes ||
      static_cast<size_t>(report.network_rtt_ns_size()) != flows ||
      static_cast<size_t>(report.host_delay_ns_size()) != flows) {
    return false;
  }

  const double seconds = to_seconds(period.length());
  const auto weight =
      static_cast<float>(std::min(1.0, seconds / to_seconds(HostProbes::kRoutineReport)));
  const auto burst = static_cast<uint32_t>(kBurstPace * seconds) + 1;
  const bool newest = plan->layout == host.plans.back().layout;
  std::vector<uint16_t> delivered(flows * sizes);
  // The generated accessors are calls into the library, which cost more than the work.
  const uint32_t* counts = report.delivered().data();
  const uint32_t* round_trips = report.network_rtt_ns().data();
  const uint32_t* host_delays = report.host_delay_ns().data();
  uint64_t probes = 0;
  uint64_t crossings = 0;
  Duration longest_slow{};
  for (size_t position = 0, at = 0; position < flows; ++position) {
    uint32_t count = 0;
    for (const size_t end = at + sizes; at < end; ++at) {
      count += delivered[at] = static_cast<uint16_t>(
          std::min<uint32_t>(counts[at], std::numeric_limits<uint16_t>::max()));
    }
    probes += count;
    crossings += uint64_t{2} * count * layout.links[position];
    if (!newest) continue;
    HostProbes::Current& current = host.current[position];
    if (count > 0) current.delivered_at = period.to;
    if (round_trips[position] > 0) {
      current.round_trip.add(period.to, round_trips[position], host_delays[position],
                             count > burst ? 0 : weight);
    }
    longest_slow = std::max(longest_slow, current.round_trip.slow_for());
  }
  if (newest) longest_slow_[index(device)] = longest_slow;
  uint64_t burst_probes = 0;
  for (const wire::NicReport& nic : report.nics()) burst_probes += nic.burst_probes();
  if (probes > 0) {
    const uint64_t routine = probes - std::min(probes, burst_probes);
    HostProbes::Period counted{period, &layout, std::move(delivered), is_steady(report, probes)};
    if (burst_probes > 0) take_out_bursts(counted, routine / flows, host);
    host.add(std::move(counted));
  }
  host.settled_until = std::max(host.settled_until, period.to - layout.timeout);

  Totals& totals = totals_[std::chrono::floor<std::chrono::seconds>(period.to)];
  totals.delivered += static_cast<double>(probes);
  totals.crossings += static_cast<double>(crossings);
  totals.flow_seconds += seconds * static_cast<double>(flows);
  totals.burst_probes += static_cast<double>(burst_probes);
  for (const wire::FlowTrouble& trouble : report.troubles()) {
    if (trouble.index() >= flows || layout.slots[trouble.index()] == kNoSlot) continue;
    totals.excused += trouble.excused();
    const FlowSlot slot = layout.slots[trouble.index()];
    const HostProbes::Current* now = newest ? &host.current[trouble.index()] : current(slot);
    const bool timed = round_trips[trouble.index()] > 0;
    add_trouble(slot, trouble, period.to, timed && now != nullptr && now->round_trip.raised());
  }
  for (const wire::Receipt& receipt : report.receipts()) add_receipt(device, receipt, period.to);
  return true;
}

void FlowTable::add_fresh(FlowSlot slot, const Loss& loss, Direction direction) {
  fresh_.push_back({leg_of(slot, direction), loss.sent_at});
  is_lossy_[index(fresh_.back().leg)] = true;
}

void FlowTable::add_trouble(FlowSlot slot, const wire::FlowTrouble& trouble, Time reported_at,
                            bool behind_a_queue) {
  if (trouble.forward_unpinned()) unpin(leg_of(slot, Direction::kForward));
  if (trouble.reverse_unpinned()) unpin(leg_of(slot, Direction::kReverse));
  if (trouble.retracted().empty() && trouble.lost().empty()) return;
  FlowLosses& losses = losses_[slot];
  for (const uint32_t sequence : trouble.retracted()) {
    losses.retract(trouble.prober_epoch(), sequence);
  }
  for (const wire::LostProbe& lost : trouble.lost()) {
    Loss loss{.sent_at = reported_at - Duration(lost.age_us()),
              .reported_at = reported_at,
              .prober_epoch = trouble.prober_epoch(),
              .sequence = lost.sequence(),
              .target = trouble.target(),
              .size_class = lost.size_class(),
              .behind_a_queue = behind_a_queue};
    if (lost.fate() == wire::LostProbe::FATE_PROBE_LOST) {
      loss.direction = Direction::kForward;
    } else if (lost.fate() == wire::LostProbe::FATE_ANSWER_LOST) {
      loss.direction = Direction::kReverse;
    } else if (lost.fate() != wire::LostProbe::FATE_UNANSWERED) {
      continue;
    }
    losses.add(loss);
    if (loss.direction) {
      add_fresh(slot, loss, *loss.direction);
    } else {
      unanswered_.try_emplace(slot, Unanswered{flow(slot).dst()}).first->second.heard_until = {};
    }
  }
}

void FlowTable::add_receipt(DeviceId host, const wire::Receipt& receipt, Time at) {
  const auto found = slots_.find(FlowId{receipt.flow()});
  if (found == slots_.end() || routes_.topology().owner(flow(found->second).dst()) != host) return;
  losses_[found->second].add_receipt(at, receipt);
  if (receipt.unpinned()) unpin(leg_of(found->second, Direction::kReverse));
}

void FlowTable::unpin(LegId leg) {
  ProbedFlow::Leg& state = flows_[index(slot_of(leg))].legs[index(leg) % 2];
  state = {.path_since = state.path_since, .unpinned = true};
  legs_.set(leg, routes_.path(sender(leg), receiver(leg)));
}

void FlowTable::prefetch_for(const wire::PathRecord& record) const {
  const auto found = slots_.find(FlowId{record.flow()});
  if (found == slots_.end()) return;
  prefetch(flow(found->second));
  prefetch(legs_.path(leg_of(found->second, direction_of(record.reverse()))));
  for (const int32_t hop : record.hops()) {
    if (static_cast<uint32_t>(hop) < routes_.topology().link_count())
      legs_.prefetch_for(link_into(PortId{static_cast<uint32_t>(hop)}));
  }
}

void FlowTable::prefetch_for(DeviceId host) const {
  const HostProbes& probes = probes_of(host);
  prefetch(std::span(probes.current));
  if (probes.periods.empty()) return;
  prefetch(std::span(probes.periods.back().delivered));
  prefetch(std::span(probes.plans.back().layout->links));
}

// Each pass asks for what the next must read to find its own.
void FlowTable::prefetch_tallies(std::span<const Crossing> legs, Interval interval) const {
  if (!legs_.is_large()) return;
  const auto each_prober = [&](auto visit) {
    for (const Crossing& it : legs) visit(prober_of(slot_of(it.leg)));
  };
  for (const Crossing& it : legs) {
    prefetch(flow(it.leg));
    prefetch(legs_.path(it.leg));
  }
  each_prober([](const HostProbes& host) { prefetch(host); });
  each_prober([](const HostProbes& host) { prefetch(std::span(host.periods)); });
  each_prober([&](const HostProbes& host) {
    host.each_period(interval, [](const HostProbes::Period& it) { prefetch(*it.layout); });
  });
  each_prober([&](const HostProbes& host) {
    host.each_period(interval, [](const HostProbes::Period& it) {
      prefetch(std::span(it.layout->slots));
      prefetch(std::span(it.layout->sizes));
    });
  });
}

std::optional<LegId> FlowTable::set_path(Time at, const wire::PathRecord& record, Path& before) {
  const auto found = slots_.find(FlowId{record.flow()});
  if (found == slots_.end()) return std::nullopt;
  const LegId leg = leg_of(found->second, direction_of(record.reverse()));
  ProbedFlow::Leg& state = flows_[index(found->second)].legs[index(leg) % 2];
  if (state.unpinned) return std::nullopt;
  read_hops(record, routes_.topology(), hops_);
  Path path = routes_.path(sender(leg), receiver(leg), hops_, record.vague_hops());
  const bool was_traced = state.traced_at != Time() && !state.contradicted;
  state.traced_at = from_micros(record.traced_at_us());
  state.contradicted = path.empty();
  if (path.empty()) path = routes_.path(sender(leg), receiver(leg));
  before = legs_.path(leg);
  // A trace that only narrows the set is news of the same path.
  if (was_traced && (state.contradicted || routes_.turn(path, before))) {
    state.path_since = at;
    HostProbes& host = hosts_[index(routes_.topology().owner(flow(leg).src()))];
    if (const auto position = host.plans.back().layout->position_of(found->second)) {
      host.current[*position].round_trip = {};
    }
  }
  legs_.set(leg, path);
  return leg;
}

bool FlowTable::judge(FlowSlot slot, Unanswered& waiting, std::span<const Listening> responder) {
  Time heard_until;
  for (const Listening& it : responder) heard_until = std::max(heard_until, it.interval.to);
  if (std::exchange(waiting.heard_until, heard_until) == heard_until) return true;
  const auto losses = losses_.find(slot);
  if (losses == losses_.end()) return false;
  std::vector<Loss> judged;
  const bool some_wait = losses->second.judge_unanswered(responder, heard_until, judged);
  for (const Loss& loss : judged) add_fresh(slot, loss, *loss.direction);
  return some_wait;
}

void FlowTable::forget_losses(Time horizon) {
  for (auto next = losses_.begin(); next != losses_.end();) {
    const auto here = next++;
    auto& [slot, losses] = *here;
    if (!losses.forget_before(horizon)) continue;
    for (const Direction direction : kDirections) {
      is_lossy_[index(leg_of(slot, direction))] = losses.has_any(direction);
    }
    if (!losses.empty()) continue;
    unanswered_.erase(slot);
    losses_.erase(here);
  }
}

void FlowTable::forget_plan(HostProbes& host) {
  const HostProbes::Plan& plan = host.plans.front();
  if (plan.layout.use_count() == 1) {
    std::erase_if(host.periods, [&](const auto& it) { return it.layout == plan.layout.get(); });
  }
  for (const FlowSlot slot : plan.dropped) {
    prefetch(flow(slot));
    for (const Direction direction : kDirections) prefetch(legs_.path(leg_of(slot, direction)));
  }
  const auto each_link = [&](auto visit) {
    for (const FlowSlot slot : plan.dropped) {
      for (const Direction direction : kDirections)
        legs_.path(leg_of(slot, direction)).each_link(visit);
    }
  };
  each_link([&](LinkId link) { legs_.prefetch_for(link); });
  each_link([&](LinkId link) { prefetch(legs_.on(link)); });
  for (const FlowSlot slot : plan.dropped) {
    // A flow that has come back, or come and gone again, belongs to a later plan.
    if (flow(slot).retired_at != plan.replaced_at) continue;
    for (const Direction direction : kDirections) {
      legs_.set(leg_of(slot, direction), {});
      is_lossy_[index(leg_of(slot, direction))] = false;
    }
    slots_.erase(flow(slot).id);
    losses_.erase(slot);
    unanswered_.erase(slot);
    host.bursts.erase(slot);

    flows_[index(slot)].retired_at = Time::max();
    free_slots_.push_back(slot);
  }
  host.plans.erase(host.plans.begin());
}

void FlowTable::forget_before(Time horizon, Time listening_since) {
  const auto second = std::chrono::floor<std::chrono::seconds>(horizon);
  totals_.erase(totals_.begin(), totals_.lower_bound(second));
  const auto turn =
      static_cast<size_t>(std::abs(second.time_since_epoch().count()) % kSweepSeconds);
  if (turn == 0) forget_losses(horizon);
  for (size_t device = turn; device < hosts_.size(); device += kSweepSeconds) {
    HostProbes& host = hosts_[device];
    host.forget_before(horizon);
    const size_t kept = listening_since < horizon ? 1 : kPlansKeptThroughOutage;
    while (host.plans.size() > kept && *host.plans.front().replaced_at < horizon) {
      forget_plan(host);
    }
  }
}

const HostProbes& FlowTable::prober_of(FlowSlot slot) const {
  return probes_of(routes_.topology().owner(flow(slot).src()));
}

const std::vector<uint32_t>& FlowTable::sizes(FlowSlot slot) const {
  return prober_of(slot).plans.back().layout->sizes;
}

const HostProbes::Current* FlowTable::current(FlowSlot slot) const {
  const HostProbes& host = prober_of(slot);
  const auto position = host.plans.back().layout->position_of(slot);
  return position ? &host.current[*position] : nullptr;
}

const FlowLosses* FlowTable::losses_of(FlowSlot slot) const {
  const auto found = losses_.find(slot);
  return found == losses_.end() ? nullptr : &found->second;
}

double FlowTable::delivered(FlowSlot slot, Interval interval,
                            std::optional<uint32_t> size_class) const {
  const HostProbes& host = prober_of(slot);
  const FlowLosses* losses = losses_of(slot);
  interval.to = std::min(interval.to, host.settled_until);
  double total = 0;
  host.each_delivery(slot, interval, size_class, [&](Interval period, uint32_t count) {
    total += count * share_within(losses == nullptr ? period : losses->lit_part(period), interval);
  });
  return total;
}

Tally FlowTable::tally(LegId leg, Interval interval, std::optional<uint32_t> size_class) const {
  interval.from = std::max(interval.from, state(leg).path_since);
  Tally tally{delivered(slot_of(leg), interval, size_class), 0};
  if (const FlowLosses* losses = losses_of(slot_of(leg))) {
    for (const Loss& loss : losses->all()) {
      if (interval.contains(loss.sent_at) &&
          loss.size_class == size_class.value_or(loss.size_class)) {
        tally += effect_of(loss, leg_direction(leg));
      }
    }
  }
  return tally;
}

void FlowTable::add_to(Series& series, LegId leg, Time from, double weight) const {
  const HostProbes& host = prober_of(slot_of(leg));
  const FlowLosses* losses = losses_of(slot_of(leg));
  const Interval counted{std::max({from, series.start, state(leg).path_since}), host.settled_until};
  host.each_delivery(slot_of(leg), counted, {}, [&](Interval period, uint32_t count) {
    if (losses != nullptr) period = losses->lit_part(period);
    const Interval part{std::max(period.from, counted.from), std::min(period.to, counted.to)};
    if (part.from >= part.to) return;
    series.spread(part, weight * count / static_cast<double>(period.length().count()));
  });
  if (losses == nullptr) return;
  for (const Loss& loss : losses->all()) {
    if (loss.sent_at < counted.from) continue;
    series.slots[series.slot_of(loss.sent_at)] += effect_of(loss, leg_direction(leg));
  }
}

FlowTable::Totals FlowTable::totals(Time since) const {
  Totals sum;
  for (auto entry = totals_.lower_bound(std::chrono::floor<std::chrono::seconds>(since));
       entry != totals_.end(); ++entry) {
    const Totals& second = entry->second;
    sum.delivered += second.delivered;
    sum.crossings += second.crossings;
    sum.burst_probes += second.burst_probes;
    sum.excused += second.excused;
    sum.flow_seconds += second.flow_seconds;
  }
  return sum;
}

}  // namespace fabricscope::analyzer
