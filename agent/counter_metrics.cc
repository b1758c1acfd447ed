#include "agent/counter_metrics.h"

#include <set>

namespace fabricscope::agent {
namespace {

Scrape::Labels with_index(Scrape::Labels labels, MetricKey key) {
  if (const auto index = key.index())
    labels.add(info_of(key.metric()).index, std::to_string(*index));
  return labels;
}

bool counts_time(MetricKey key) { return info_of(key.metric()).unit == MetricInfo::kMicroseconds; }

// The parts of a metric have a name of their own, so that a sum over either is right.
std::string series_name(const std::string& prefix, MetricKey key) {
  std::string whole = prefix + name_of(key.metric());
  if (counts_time(key)) whole.erase(whole.rfind("microseconds"), std::string_view("micro").size());
  return key.index() ? whole + "_by_" + info_of(key.metric()).index : whole;
}

void describe_port(const std::string& prefix, const PortAccount& account,
                   const Scrape::Labels& labels, Scrape& scrape) {
  for (const auto& [key, counter] : account.counters()) {
    const auto add = counts_time(key) ? &Scrape::seconds_counter : &Scrape::counter;
    (scrape.*add)(series_name(prefix, key) + "_total", info_of(key.metric()).meaning,
                  counter.total(), with_index(labels, key));
    if (!counter.saturated()) continue;
    scrape.gauge(prefix + "counter_saturated", "1 for a counter that is stuck at its ceiling.", 1,
                 Scrape::Labels(labels).add("counter", name_of(key.metric())));
  }
  const PortReading& latest = account.latest();
  for (const Level& it : latest.levels) {
    scrape.gauge(series_name(prefix, it.key), info_of(it.key.metric()).meaning, it.value,
                 with_index(labels, it.key));
  }
  std::set<std::string> named;
  for (const auto& [name, value] : latest.others) {
    const Scrape::Labels own = Scrape::Labels(labels).add("name", name);
    if (!named.insert(own.text()).second) continue;
    scrape.untyped(prefix + "driver_value", "A driver's own counter or level, as it reads.", value,
                   own);
  }
  Scrape::Labels facts = labels;
  std::vector<const google::protobuf::FieldDescriptor*> known;
  wire::PortFacts::GetReflection()->ListFields(latest.facts, &known);
  for (const auto* field : known) {
    facts.add(field->name().c_str(),
              wire::PortFacts::GetReflection()->GetString(latest.facts, field));
  }
  if (!known.empty())
    scrape.gauge(prefix + "info", "Always 1; the labels describe the port.", 1, facts);
}

}  // namespace

void describe_counters(std::span<const Ledger* const> ledgers, Time now, Scrape& scrape) {
  // A bond and a port of the topology may have a member in common, and two names may differ only in
  // what cannot be printed. Prometheus refuses a whole scrape for one repeated series.
  std::set<std::string> described;
  for (const Ledger* ledger : ledgers) {
    const bool is_switch = !ledger->switch_name().empty();
    const auto read_at = ledger->read_at();
    if (!read_at && !ledger->failed()) continue;
    const Scrape::Labels source = {{"source", ledger->name()}};
    if (!described.insert(source.text()).second) continue;
    scrape.gauge("counter_source_up", "Whether the last reading of a NIC or switch succeeded.",
                 ledger->failed() ? 0 : 1, source);
    scrape.counter("counter_source_errors_total",
                   "Readings, files and values that could not be read.", ledger->errors(), source);
    if (!read_at) continue;
    scrape.gauge("counter_source_age_seconds", "How old its counters are.",
                 to_seconds(now - *read_at), source);
    if (now - *read_at > PortAccount::kLongestGap) continue;
    for (const auto& [name, account] : ledger->ports()) {
      const PortReading& latest = account.latest();
      Scrape::Labels labels;
      labels.add("device", is_switch ? ledger->name() : latest.device);
      labels.add("port", is_switch ? name : std::to_string(latest.number));
      if (!described.insert(labels.text()).second) continue;
      describe_port(is_switch ? "switch_" : "nic_", account, labels, scrape);
    }
  }
}

}  // namespace fabricscope::agent
