#include "analyzer/api/ports.h"

#include <algorithm>

#include "analyzer/counters/damage.h"
#include "analyzer/localize/component.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::analyzer {
namespace {

// Levels travel as floats, whose further digits are noise.
constexpr int kLevelDigits = 6;

using Metrics = std::initializer_list<Metric::Id>;

// A period is spread evenly over the minutes that it touches.
template <class CountOf>
std::optional<Count> count_in_minute(const PortHistory& port, Interval minute, CountOf count_of) {
  Count sum;
  for (const Period& it : port.periods()) {
    const std::optional<double> count = it.overlaps(minute) ? count_of(it) : std::nullopt;
    const Duration part = std::min(it.span.to, minute.to) - std::max(it.span.from, minute.from);
    if (!count || part <= Duration()) continue;
    sum.total += *count * to_seconds(part) / it.seconds();
    sum.over += part;
  }
  return sum.over > Duration() ? std::optional(sum) : std::nullopt;
}

// Events are not split: a period's go to the minute in which it was read.
template <class CountOf>
std::optional<double> events_in_minute(const PortHistory& port, Interval minute, CountOf count_of) {
  std::optional<double> sum;
  for (const Period& it : port.periods()) {
    const std::optional<double> count = it.overlaps(minute) ? count_of(it) : std::nullopt;
    if (count) sum = sum.value_or(0) + (it.span.to <= minute.to ? *count : 0);
  }
  return sum;
}

auto sum_of(Metrics metrics) {
  return [metrics = std::vector(metrics)](const Period& period) {
    std::optional<double> sum;
    for (const Metric::Id metric : metrics) {
      if (const auto count = period.count(metric)) sum = sum.value_or(0) + *count;
    }
    return sum;
  };
}

void describe_minute(const PortHistory& port, Interval minute, api::PortMinute& out) {
  *out.mutable_from() = to_timestamp(minute.from);
  const auto gbps = [](const Count& bytes) {
    return round_to_digits(bytes.per_second() * 8e-9, 4);
  };
  if (const auto it = count_in_minute(port, minute, sum_of({Metric::RX_BYTES})))
    out.set_rx_gbps(gbps(*it));
  if (const auto it = count_in_minute(port, minute, sum_of({Metric::TX_BYTES})))
    out.set_tx_gbps(gbps(*it));
  if (const auto it = events_in_minute(port, minute, errors_in)) out.set_errors(*it);
  if (const auto it =
          events_in_minute(port, minute, sum_of({Metric::RX_DISCARDS, Metric::TX_DISCARDS})))
    out.set_discards(*it);
  if (const auto it =
          events_in_minute(port, minute, sum_of({Metric::RX_PFC_FRAMES, Metric::RX_PAUSE_FRAMES})))
    out.set_pauses_received(*it);
  if (const auto it =
          events_in_minute(port, minute, sum_of({Metric::TX_PFC_FRAMES, Metric::TX_PAUSE_FRAMES})))
    out.set_pauses_sent(*it);
  if (const auto it = events_in_minute(port, minute, sum_of({Metric::LINK_DOWNS})))
    out.set_link_downs(*it);
  out.set_reset(std::any_of(port.periods().begin(), port.periods().end(), [&](const Period& it) {
    return it.reset && it.span.to > minute.from && it.span.to <= minute.to;
  }));
}

api::PortValue value_of(MetricKey key, std::optional<double> value) {
  api::PortValue entry;
  entry.set_name(name_of(key.metric()));
  if (key.index()) entry.set_index(*key.index());
  if (value) entry.set_value(*value);
  return entry;
}

void add_values(const PortHistory& port, Interval history, api::PortEnd& end) {
  for (const auto& [key, level] : port.levels())
    *end.add_levels() = value_of(key, round_to_digits(level, kLevelDigits));
  if (const auto ber = port.pre_fec_ber(); ber && !port.level(Metric::PRE_FEC_BER)) {
    *end.add_levels() = value_of(Metric::PRE_FEC_BER, round_to_digits(*ber, 2));
  }
  for (const MetricInfo& it : all_metrics()) {
    if (!is_count(it.id)) continue;
    const auto count = port.count(it.id, history);
    const bool saturated = (port.saturated() & bit_of(it.id)) != 0;
    if (!count && !saturated) continue;
    (*end.add_counts() = value_of(it.id, count ? std::optional(count->total) : std::nullopt))
        .set_saturated(saturated);
    for (const auto& [index, part] : port.by_index(it.id, history))
      *end.add_counts() = value_of({it.id, index}, part);
  }
}

void add_facts(const wire::PortFacts& facts, api::PortEnd& end) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  wire::PortFacts::GetReflection()->ListFields(facts, &fields);
  for (const auto* field : fields) {
    (*end.mutable_facts())[field->name()] =
        printable(wire::PortFacts::GetReflection()->GetString(facts, field));
  }
}

api::PortEnd describe_end(const Evidence& evidence, PortId port, Interval history) {
  api::PortEnd end;
  end.set_name(evidence.topology().port_name(port));
  if (const SourceState* source = evidence.ports().source_of(port))
    end.set_problem(source->problem);
  const PortHistory* known = evidence.ports().find(port);
  end.set_state(known == nullptr                            ? "unread"
                : evidence.ports().current(port) == nullptr ? "stale"
                                                            : "current");
  if (known == nullptr) return end;
  *end.mutable_read_at() = to_timestamp(known->read_at());
  add_facts(known->facts(), end);
  add_values(*known, history, end);
  for (Time from = history.from; from < history.to; from += 1min)
    describe_minute(*known, {from, from + 1min}, *end.add_history());
  return end;
}

bool suspects_cable(const Topology& topology, const api::Incident& incident, LinkId link) {
  return std::any_of(
      incident.suspects().begin(), incident.suspects().end(), [&](const api::Suspect& it) {
        const auto suspect = Component::find(topology, it.type(), it.name());
        return suspect &&
               (suspect->has_link(topology, link) || suspect->has_link(topology, opposite(link)));
      });
}

}  // namespace

Result<api::PortView> describe_port(const Evidence& evidence,
                                    const std::vector<api::Incident>& open,
                                    const std::string& name) {
  const Topology& topology = evidence.topology();
  const auto port = topology.port_named(name);
  FABRICSCOPE_TRY(port);
  Time first = evidence.now();
  for (const PortId end : {*port, far_end(*port)}) {
    const PortHistory* known = evidence.ports().find(end);
    if (known != nullptr && !known->periods().empty())
      first = std::min(first, known->periods().front().span.from);
  }
  const Time earliest =
      std::chrono::ceil<std::chrono::minutes>(evidence.now() - PortHistory::kMemory);
  const Interval history{std::max<Time>(earliest, std::chrono::floor<std::chrono::minutes>(first)),
                         evidence.now()};

  api::PortView view;
  view.set_cable(topology.cable_name(link_from(*port)));
  view.set_history_seconds(
      static_cast<uint32_t>((history.to - std::max(first, history.from)) / 1s));
  *view.mutable_near() = describe_end(evidence, *port, history);
  *view.mutable_far() = describe_end(evidence, far_end(*port), history);
  for (const api::Incident& it : open) {
    if (suspects_cable(topology, it, link_from(*port))) *view.add_incidents() = it;
  }
  return view;
}

}  // namespace fabricscope::analyzer
