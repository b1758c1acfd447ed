#include "analyzer/metrics/link_tallies.h"

#include "analyzer/counters/damage.h"

namespace fabricscope::analyzer {
namespace {

// A quiet port is reported once a minute, so its minute is the one that ends with its last report.
std::span<const Period> last_minute_of(const PortHistory& port) {
  const std::span<const Period> periods = port.periods();
  size_t first = periods.size();
  while (first > 0 && periods[first - 1].span.to > periods.back().span.to - Evidence::kViewWindow)
    --first;
  return periods.subspan(first);
}

template <class CountOf>
float rate_over(std::span<const Period> periods, CountOf count_of) {
  Count sum;
  for (const Period& period : periods) {
    if (const std::optional<double> count = count_of(period)) sum.add(period, *count);
  }
  return sum.over > Duration() ? static_cast<float>(sum.per_second()) : kNotKnown;
}

float rate_of_all(std::span<const Period> periods, std::initializer_list<Metric::Id> metrics) {
  float sum = kNotKnown;
  for (const Metric::Id metric : metrics)
    add_known(sum, rate_over(periods, [&](const Period& it) { return it.count(metric); }));
  return sum;
}

// For what both ends of a link count.
void raise_to(float& value, float other) { value = std::fmax(value, other); }

}  // namespace

FlowSample::FlowSample(const Evidence& evidence, FlowSlot slot,
                       const HostProbes::Current& current) {
  const FlowTable& flows = evidence.flows();
  const bool delivers = current.delivered_at >= evidence.view_window().from;
  for (const Direction direction : kDirections) {
    const LegId leg = leg_of(slot, direction);
    if (delivers) loss[index(direction)] = 0;
    if (delivers && !flows.may_be_lossy(leg)) continue;
    const Tally tally = flows.tally(leg, evidence.view_window());
    if (tally.sent > 0) loss[index(direction)] = static_cast<float>(tally.ratio());
  }
  const RoundTrip& timed = current.round_trip;
  if (!delivers || timed.latest_ns() == 0) return;
  round_trip_s = static_cast<float>(timed.latest_ns()) * 1e-9F;
  host_delay_s = static_cast<float>(timed.host_ns()) * 1e-9F;
  if (timed.learned()) added_delay_s = std::max(0.0F, round_trip_s - timed.baseline_ns() * 1e-9F);
}

LinkTallies::LinkTallies(const Topology& topology)
    : probes(topology.link_count()),
      bytes(topology.link_count(), kNotKnown),
      load(bytes),
      errors(bytes),
      discards(bytes),
      pauses(bytes),
      marks(bytes),
      host_delay_s(topology.devices().size()),
      retransmits(topology.devices().size(), kNotKnown) {}

void LinkTallies::add_flow(const LegTable& legs, FlowSlot slot, const FlowSample& sample) {
  for (const Direction direction : kDirections) {
    legs.path(leg_of(slot, direction)).each_link([&](LinkId link) {
      probes[index(link)].loss.add(sample.loss[index(direction)]);
      probes[index(link)].added_delay_s.add(sample.added_delay_s);
    });
  }
}

void LinkTallies::add_port(const Evidence& evidence, PortId port) {
  const PortHistory* history = evidence.ports().current(port);
  if (history == nullptr) return;
  const std::span<const Period> periods = last_minute_of(*history);
  const size_t out = index(link_from(port));
  const size_t in = index(link_into(port));
  std::optional<double> gbps = history->level(Metric::SPEED_GBPS);
  if (gbps.value_or(0) <= 0) gbps = evidence.topology().speed_gbps(port);
  for (const auto& [link, metric] : {std::pair(out, Metric::TX_BYTES), {in, Metric::RX_BYTES}}) {
    const float rate = rate_of_all(periods, {metric});
    raise_to(bytes[link], rate);
    if (gbps > 0 && !std::isnan(rate))
      raise_to(load[link], static_cast<float>(std::min(1.0, rate * 8e-9 / *gbps)));
  }
  errors[in] = rate_over(periods, errors_in);
  add_known(discards[out], rate_of_all(periods, {Metric::TX_DISCARDS}));
  add_known(discards[in], rate_of_all(periods, {Metric::RX_DISCARDS}));
  raise_to(pauses[out], rate_of_all(periods, {Metric::RX_PFC_FRAMES, Metric::RX_PAUSE_FRAMES}));
  raise_to(pauses[in], rate_of_all(periods, {Metric::TX_PFC_FRAMES, Metric::TX_PAUSE_FRAMES}));
  marks[out] = rate_of_all(periods, {Metric::TX_ECN_MARKS});
  add_known(retransmits[index(evidence.topology().owner(port))],
            rate_of_all(periods, {Metric::RETRANSMITS}));
}

}  // namespace fabricscope::analyzer
