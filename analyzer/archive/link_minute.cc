#include "analyzer/archive/link_minute.h"

#include <cmath>
#include <numeric>

#include "analyzer/counters/damage.h"
#include "analyzer/detect/retransmits.h"

namespace fabricscope::archive {
namespace {

using analyzer::FlowSlot;
using analyzer::HostProbes;
using analyzer::Interval;
using analyzer::LegId;
using analyzer::Tally;

constexpr uint64_t kMetricsKept =
    bit_of(Metric::RX_ERRORS) | bit_of(Metric::RX_CRC_ERRORS) | bit_of(Metric::RX_SYMBOL_ERRORS) |
    bit_of(Metric::FEC_UNCORRECTABLE_BLOCKS) | bit_of(Metric::LINK_DOWNS) |
    bit_of(Metric::RX_DISCARDS) | bit_of(Metric::TX_DISCARDS) | bit_of(Metric::RX_PAUSE_FRAMES) |
    bit_of(Metric::TX_PAUSE_FRAMES) | bit_of(Metric::RX_PFC_FRAMES) |
    bit_of(Metric::TX_PFC_FRAMES) | bit_of(Metric::RETRANSMITS) | bit_of(Metric::ACK_TIMEOUTS) |
    bit_of(Metric::RX_SEQUENCE_NAKS);

uint64_t whole_count(double count) {
  return static_cast<uint64_t>(std::round(std::max(0.0, count)));
}

double part_within(Interval period, Interval within) {
  if (period.length() <= Duration()) return within.contains(period.from) ? 1 : 0;
  const Duration overlap = std::min(period.to, within.to) - std::max(period.from, within.from);
  return std::max(0.0, to_seconds(overlap) / to_seconds(period.length()));
}

void add_counters(const analyzer::Period& period, PortRecord& record) {
  record[PortRecord::kSecondsCounted] += whole_count(period.seconds());
  if ((period.saturated & kMetricsKept) != 0)
    record[PortRecord::kCounted] |= PortRecord::kSaturatedBit;
  record.add_count(PortRecord::kErrors, errors_in(period));
  record.add_count(PortRecord::kRetransmits, resends_in(period));
  using Source = std::pair<PortRecord::Field, Metric::Id>;
  for (const auto& [field, metric] : {Source{PortRecord::kRxDiscards, Metric::RX_DISCARDS},
                                      {PortRecord::kTxDiscards, Metric::TX_DISCARDS},
                                      {PortRecord::kLinkDowns, Metric::LINK_DOWNS},
                                      {PortRecord::kPausesReceived, Metric::RX_PFC_FRAMES},
                                      {PortRecord::kPausesReceived, Metric::RX_PAUSE_FRAMES},
                                      {PortRecord::kPausesSent, Metric::TX_PFC_FRAMES},
                                      {PortRecord::kPausesSent, Metric::TX_PAUSE_FRAMES}})
    record.add_count(field, period.count(metric));
}

}  // namespace

void LinkMinute::begin(const Topology& topology, Time minute) {
  interval_ = {minute, minute + 1min - 1us};
  links_.assign(topology.link_count(), {});
  fabric_ = {};
}

// Row by row, as the reports have them. Asking the flow table for each flow takes ten times as
// long.
void LinkMinute::gather_flows(const HostProbes& probes) {
  flows_.clear();
  const Interval settled{interval_.from, std::min(interval_.to, probes.settled_until)};
  const HostProbes::Layout* before = nullptr;
  for (const HostProbes::Plan& plan : probes.plans) {
    const HostProbes::Layout& layout = *plan.layout;
    if (std::exchange(before, &layout) == &layout) continue;
    delivered_.assign(layout.slots.size(), 0);
    const auto sizes = std::ssize(layout.sizes);
    for (const HostProbes::Period& period : probes.periods) {
      const double part = period.layout == &layout ? part_within(period.interval, settled) : 0;
      if (part == 0) continue;
      auto counts = period.delivered.begin();
      for (double& sum : delivered_) {
        sum += part * std::accumulate(counts, counts + sizes, 0U);
        counts += sizes;
      }
    }
    for (size_t at = 0; at < layout.slots.size(); ++at) {
      if (layout.slots[at] != analyzer::kNoSlot)
        flows_[layout.slots[at]].delivered += delivered_[at];
    }
  }
  for (const auto& [slot, bursts] : probes.bursts) {
    for (const HostProbes::Burst& it : bursts) {
      flows_[slot].delivered += part_within(it.interval, settled) *
                                std::accumulate(it.delivered.begin(), it.delivered.end(), 0U);
    }
  }
}

void LinkMinute::add_lossy_leg(const analyzer::Evidence& evidence, const Path& path, Tally tally,
                               const analyzer::ComponentSet& faults) {
  const bool is_explained = faults.greatest_share(evidence.routes(), path) > 0;
  if (!is_explained) fabric_ += tally;
  path.each_link([&](LinkId id) {
    Path step(evidence.topology().from_device(id));
    step.add_link(id);
    Link& link = links_[index(id)];
    if (is_explained && faults.greatest_share(evidence.routes(), step) == 0) {
      link.lost_elsewhere += static_cast<float>(tally.lost);
      return;
    }
    link.sent += static_cast<float>(tally.sent);
    link.lost += static_cast<float>(tally.lost);
  });
}

void LinkMinute::add_flows_of(const analyzer::Evidence& evidence, DeviceId host,
                              const analyzer::ComponentSet& faults) {
  const analyzer::FlowTable& table = evidence.flows();
  if (table.probes_of(host).plans.empty()) return;
  const auto path_of = [&](FlowSlot slot, Direction it) -> const Path& {
    return table.legs().path(leg_of(slot, it));
  };
  table.each_flow_of(host, [&](FlowSlot slot, const HostProbes::Current& /*current*/) {
    prefetch(table.flow(slot));
    for (const Direction it : kDirections) prefetch(path_of(slot, it));
  });
  gather_flows(table.probes_of(host));
  table.each_flow_of(host, [&](FlowSlot slot, const HostProbes::Current& current) {
    if (current.delivered_at >= interval_.from)
      flows_[slot].round_trip_ns = current.round_trip.latest_ns();
    for (const Direction it : kDirections)
      path_of(slot, it).each_link([&](LinkId link) { prefetch(links_[index(link)]); });
  });
  for (const auto& entry : flows_) {
    const FlowSlot slot = entry.first;
    const Flow& flow = entry.second;
    const bool is_lossy = table.may_be_lossy(leg_of(slot, Direction::kForward)) ||
                          table.may_be_lossy(leg_of(slot, Direction::kReverse));
    for (const Direction direction : kDirections) {
      const LegId leg = leg_of(slot, direction);
      const Tally tally = is_lossy || table.state(leg).path_since > interval_.from
                              ? table.tally(leg, interval_)
                              : Tally{flow.delivered, 0};
      if (tally.sent == 0) continue;
      const Path& path = path_of(slot, direction);
      if (tally.lost > 0) add_lossy_leg(evidence, path, tally, faults);
      const double sent = tally.lost > 0 ? 0 : tally.sent;
      fabric_.sent += sent;
      path.each_link([&](LinkId id) {
        Link& link = links_[index(id)];
        link.sent += static_cast<float>(sent);
        link.round_trip_ns += static_cast<float>(flow.round_trip_ns);
        link.timed += flow.round_trip_ns > 0 ? 1 : 0;
      });
    }
  }
}

PortRecord LinkMinute::of_port(const analyzer::Evidence& evidence, PortId port) const {
  PortRecord record;
  const Link& link = links_[index(link_into(port))];
  record[PortRecord::kSent] = whole_count(link.sent);
  record[PortRecord::kLost] = whole_count(link.lost);
  record[PortRecord::kLostElsewhere] = whole_count(link.lost_elsewhere);
  record[PortRecord::kMinutesProbed] = record[PortRecord::kSent] > 0 ? 1 : 0;
  if (link.timed > 0) {
    record[PortRecord::kMinutesTimed] = 1;
    record[PortRecord::kWorstRoundTrip] = record[PortRecord::kRoundTripSum] =
        whole_count(1e-3 * link.round_trip_ns / link.timed / PortRecord::kRoundTripUnitUs);
  }
  // A period belongs to the minute in which it ends.
  if (const analyzer::PortHistory* history = evidence.ports().find(port)) {
    const auto& periods = history->periods();
    for (auto it = periods.rbegin(); it != periods.rend() && it->span.to >= interval_.from; ++it) {
      if (it->span.to <= interval_.to) add_counters(*it, record);
    }
  }
  return record;
}

PortRecord LinkMinute::of_fabric() const {
  PortRecord record;
  record[PortRecord::kSent] = whole_count(fabric_.sent);
  record[PortRecord::kLost] = whole_count(fabric_.lost);
  return record;
}

}  // namespace fabricscope::archive
