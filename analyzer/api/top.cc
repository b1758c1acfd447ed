#include "analyzer/api/top.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "analyzer/counters/damage.h"
#include "common/base/text.h"

namespace fabricscope::analyzer {
namespace {

constexpr Duration kTopWindow = 5min;

struct Ranking {
  const char* by;
  const char* unit;
  // Nothing if the port lacks the counters.
  std::optional<double> (*value)(const Evidence&, PortId, Interval);
  std::vector<Metric::Id> details;
};

std::optional<double> rate_of(const PortHistory& port, Interval window,
                              std::initializer_list<Metric::Id> metrics) {
  std::optional<double> sum;
  for (const Metric::Id metric : metrics) {
    if (const auto count = port.count(metric, window)) sum = sum.value_or(0) + count->per_second();
  }
  return sum;
}

std::optional<double> error_rate(const Evidence& evidence, PortId port, Interval window) {
  Count errors;
  for (const Period& it : evidence.ports().find(port)->periods()) {
    if (const auto count = it.overlaps(window) ? errors_in(it) : std::nullopt)
      errors.add(it, *count);
  }
  return errors.over > Duration() ? std::optional(errors.per_second()) : std::nullopt;
}

std::optional<double> discard_rate(const Evidence& evidence, PortId port, Interval window) {
  return rate_of(*evidence.ports().find(port), window, {Metric::RX_DISCARDS, Metric::TX_DISCARDS});
}

std::optional<double> pause_rate(const Evidence& evidence, PortId port, Interval window) {
  return rate_of(*evidence.ports().find(port), window,
                 {Metric::RX_PFC_FRAMES, Metric::TX_PFC_FRAMES, Metric::RX_PAUSE_FRAMES,
                  Metric::TX_PAUSE_FRAMES});
}

// Of its busier direction.
std::optional<double> port_load(const Evidence& evidence, PortId port, Interval window) {
  const PortHistory& history = *evidence.ports().find(port);
  const auto bytes = std::max(rate_of(history, window, {Metric::RX_BYTES}),
                              rate_of(history, window, {Metric::TX_BYTES}));
  const auto speed = LinkCounters(evidence, link_from(port)).speed_gbps();
  return bytes && speed ? std::optional(std::min(1.0, *bytes * 8e-9 / *speed)) : std::nullopt;
}

const std::array<Ranking, 4>& rankings() {
  static const std::array<Ranking, 4> all{{
      {"errors",
       "per_second",
       error_rate,
       {Metric::RX_CRC_ERRORS, Metric::RX_SYMBOL_ERRORS, Metric::FEC_UNCORRECTABLE_BLOCKS,
        Metric::RX_ERRORS, Metric::LINK_DOWNS}},
      {"discards", "per_second", discard_rate, {Metric::TX_DISCARDS, Metric::RX_DISCARDS}},
      {"pauses",
       "per_second",
       pause_rate,
       {Metric::TX_PFC_FRAMES, Metric::RX_PFC_FRAMES, Metric::TX_PAUSE_FRAMES,
        Metric::RX_PAUSE_FRAMES, Metric::PFC_WATCHDOG_TRIPS}},
      {"load", "ratio", port_load, {Metric::TX_BYTES, Metric::RX_BYTES, Metric::TX_ECN_MARKS}},
  }};
  return all;
}

std::string detail_of(const PortHistory& port, const Ranking& ranking, Interval window) {
  std::vector<std::string> parts;
  for (const Metric::Id metric : ranking.details) {
    const Count count = port.count(metric, window).value_or(Count());
    if ((port.saturated() & bit_of(metric)) != 0) {
      parts.push_back(name_of(metric) + " saturated");
    } else if (count.total > 0 && (metric == Metric::RX_BYTES || metric == Metric::TX_BYTES)) {
      parts.push_back(fmt::format("{:.3g} Gb/s {}", count.per_second() * 8e-9,
                                  metric == Metric::RX_BYTES ? "in" : "out"));
    } else if (count.total > 0) {
      parts.push_back(fmt::format("{} {}", format_amount(count.total), name_of(metric)));
    }
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

Result<api::Top> describe_top(const Evidence& evidence, const std::string& by, size_t limit) {
  const auto* const ranking = std::find_if(rankings().begin(), rankings().end(),
                                           [&](const Ranking& it) { return it.by == by; });
  if (ranking == rankings().end())
    return fail("by must be errors, discards, pauses or load, not '{}'", printable(by));
  const Interval window{evidence.now() - kTopWindow, evidence.now()};
  api::Top top;
  top.set_by(by);
  top.set_unit(ranking->unit);
  top.set_window_seconds(static_cast<uint32_t>(kTopWindow / 1s));
  top.set_ports(evidence.topology().link_count());

  std::vector<std::pair<double, PortId>> values;  // negated, so that the worst sorts first
  for (const PortId port : evidence.ports().known()) {
    const auto value = ranking->value(evidence, port, window);
    if (value) top.set_ports_counted(top.ports_counted() + 1);
    if (value > 0) values.emplace_back(-*value, port);
  }
  const auto end = values.begin() + static_cast<ptrdiff_t>(std::min(limit, values.size()));
  std::partial_sort(values.begin(), end, values.end());
  for (const auto& [value, port] : std::span(values.begin(), end)) {
    api::RankedPort& entry = *top.add_ranking();
    entry.set_name(evidence.topology().port_name(port));
    entry.set_far_end(evidence.topology().port_name(far_end(port)));
    entry.set_value(round_to_digits(-value, 3));
    entry.set_detail(detail_of(*evidence.ports().find(port), *ranking, window));
  }
  return top;
}

}  // namespace fabricscope::analyzer
