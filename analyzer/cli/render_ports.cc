#include <map>
#include <set>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "analyzer/counters/link_counters.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

using analyzer::format_amount;
using Ends = std::array<const api::PortEnd*, 2>;
// At the near end, at the far end, and at both.
using IdleNames = std::array<std::vector<std::string>, 3>;
using Values = google::protobuf::RepeatedPtrField<api::PortValue>;

std::string state_text(const api::PortEnd& end, Time now) {
  if (!end.has_read_at()) return "never";
  const std::string age =
      format_duration(std::max(Duration(), now - from_timestamp(end.read_at()))) + " ago";
  return end.state() == "stale" ? age + " (stale)" : age;
}

std::string value_text(const api::PortValue& value, std::optional<Metric::Id> metric) {
  if (!value.has_value()) return "saturated";
  const Metric::Id id = metric.value_or(Metric::UNSPECIFIED);
  if (id == Metric::UP || id == Metric::ENABLED) return value.value() == 0 ? "no" : "yes";
  if (metric == Metric::PFC_PRIORITIES)
    return fmt::format("{:#010b}", static_cast<uint8_t>(std::clamp(value.value(), 0.0, 255.0)));
  if (metric && info_of(*metric).unit == MetricInfo::kDecibels)
    return fmt::format("{:.1f}", value.value());
  if (metric && !is_count(*metric) && metric != Metric::QUEUE_BYTES)
    return fmt::format("{:.4g}", value.value());
  return format_amount(value.value()) + (value.saturated() ? " or more (saturated)" : "");
}

// In the vocabulary's order. Counts that stand at 0 are only named, in `idle`.
void add_value_rows(const std::array<const Values*, 2>& ends, Table& table, IdleNames* idle) {
  struct Row {
    std::array<std::string, 2> cells{"-", "-"};
    bool moves = false;
  };
  std::map<std::tuple<std::optional<Metric::Id>, std::string, std::optional<uint32_t>>, Row> rows;
  for (size_t end = 0; end < ends.size(); ++end) {
    for (const api::PortValue& it : *ends[end]) {
      const auto metric = metric_named(it.name());
      // The two ends are read at different times, so their totals would seem to show a loss.
      if (metric >= Metric::RX_BYTES && metric <= Metric::TX_PACKETS) continue;
      Row& row =
          rows[{metric, it.name(), it.has_index() ? std::optional(it.index()) : std::nullopt}];
      row.cells[end] = value_text(it, metric);
      row.moves |= it.value() != 0 || it.saturated();
    }
  }
  for (const auto& [key, row] : rows) {
    const auto& [metric, name, index] = key;
    const char* part =
        metric && info_of(*metric).index != nullptr ? info_of(*metric).index : "part";
    if (idle != nullptr && !row.moves) {
      const bool both = row.cells[0] == row.cells[1];
      (*idle)[both ? 2 : row.cells[0] == "0" ? 0 : 1].push_back(name);
    } else {
      table.add({index ? fmt::format("{}, {} {}", name, part, *index) : name, row.cells[0],
                 row.cells[1]});
    }
  }
}

std::string side_by_side(const api::PortView& view, const Ends& ends, Time now) {
  Table table({"", ">" + ends[0]->name(), ">" + ends[1]->name()});
  table.add({"read", state_text(*ends[0], now), state_text(*ends[1], now)});
  std::map<std::string, std::array<std::string, 2>> facts;
  for (size_t end = 0; end < ends.size(); ++end) {
    for (const auto& [name, value] : ends[end]->facts())
      facts.try_emplace(name, std::array<std::string, 2>{"-", "-"}).first->second[end] = value;
  }
  for (const auto& [name, cells] : facts) table.add({name, cells[0], cells[1]});
  add_value_rows({&ends[0]->levels(), &ends[1]->levels()}, table, nullptr);
  if (ends[0]->counts().empty() && ends[1]->counts().empty()) return table.text();

  table.add({});
  table.add({"IN THE LAST " + format_duration(std::chrono::seconds(view.history_seconds()))});
  IdleNames idle;
  add_value_rows({&ends[0]->counts(), &ends[1]->counts()}, table, &idle);
  std::string text = table.text();
  for (const size_t at : {2U, 0U, 1U}) {
    if (idle[at].empty()) continue;
    text += wrap(fmt::format("{}: {}.",
                             at == 2 ? "Zero at both ends"
                                     : fmt::format("Zero at {}, and not counted at the other end",
                                                   ends[at]->name()),
                             fmt::join(idle[at], ", ")),
                 "");
  }
  return text;
}

std::vector<std::string> minute_cells(const api::PortEnd& end, int at) {
  const api::PortMinute& it =
      at < end.history_size() ? end.history(at) : api::PortMinute::default_instance();
  const auto count = [](bool known, double value) { return known ? format_amount(value) : "-"; };
  const auto gbps = [](bool known, double value) {
    return known ? fmt::format("{:.{}f}", value, value < 1 ? 3 : 1) : "-";
  };
  return {gbps(it.has_tx_gbps(), it.tx_gbps()), count(it.has_errors(), it.errors()),
          count(it.has_discards(), it.discards()), count(it.has_pauses_sent(), it.pauses_sent())};
}

std::string minute_events(const Ends& ends, int at) {
  std::vector<std::string> events;
  double downs = 0;
  for (const api::PortEnd* end : ends) {
    if (at >= end->history_size()) continue;
    downs = std::max(downs, end->history(at).link_downs());
    if (end->history(at).reset()) events.push_back(end->name() + " was reset or reconnected");
  }
  if (downs > 0)
    events.push_back(downs == 1 ? "went down"
                                : fmt::format("went down {} times", format_amount(downs)));
  return fmt::format("{}", fmt::join(events, "; "));
}

std::string history_table(const Ends& ends) {
  const api::PortEnd& longer = *ends[ends[0]->history().empty() ? 1 : 0];
  Table table({"UTC", ">GBIT/S OUT", ">ERRORS", ">DISCARDS", ">PAUSES OUT", "|", ">GBIT/S OUT",
               ">ERRORS", ">DISCARDS", ">PAUSES OUT", ""});
  for (int at = 0; at < longer.history_size(); ++at) {
    std::vector<std::string> cells{
        fmt::format("{:%H:%M}", fmt::gmtime(longer.history(at).from().seconds()))};
    for (const api::PortEnd* end : ends) {
      for (std::string& cell : minute_cells(*end, at)) cells.push_back(std::move(cell));
      cells.push_back(end == ends[0] ? "|" : minute_events(ends, at));
    }
    table.add(std::move(cells));
  }
  return fmt::format("By the minute, with {} on the left and {} on the right:\n{}",
                     printable(ends[0]->name()), printable(ends[1]->name()), table.text());
}

}  // namespace

std::string counter_tables(const api::PortView& view, Time now) {
  const Ends ends{&view.near(), &view.far()};
  return side_by_side(view, ends, now) + "\n" + history_table(ends);
}

std::string render_port(const api::PortView& view, Time now) {
  const Ends ends{&view.near(), &view.far()};
  std::string text = view.incidents().empty()
                         ? fmt::format("No open incident names {}.\n", printable(view.cable()))
                         : incident_table(view.incidents(), now);
  if (ends[0]->has_read_at() || ends[1]->has_read_at()) text += "\n" + counter_tables(view, now);
  for (const api::PortEnd* end : ends) {
    if (!end->problem().empty()) {
      text += "\n" + wrap(fmt::format("Reading {}: {}.", end->name(), end->problem()), "");
    } else if (!end->has_read_at()) {
      text += "\n" + wrap(fmt::format("No counters of {} have been read; `fabricscope status "
                                      "--counters` lists the sources.",
                                      end->name()),
                          "");
    }
  }
  return text;
}

std::string render_top(const api::Top& top) {
  const std::string scope =
      fmt::format("{} of {} have the counters", format_count(top.ports_counted()),
                  count_of(top.ports(), "port"));
  const std::string window = format_duration(std::chrono::seconds(top.window_seconds()));
  if (top.ports_counted() == 0)
    return fmt::format(
        "No port has counters for {}; `fabricscope status --counters` lists the sources.\n",
        printable(top.by()));
  if (top.ranking().empty())
    return fmt::format("No {} in the last {}; {}.\n", printable(top.by()), window, scope);
  const bool ratio = top.unit() == "ratio";
  Table table({"PORT", "FAR END", ratio ? ">LOAD" : ">A SECOND", ratio ? "TRAFFIC" : "COUNTED"});
  for (const api::RankedPort& it : top.ranking()) {
    const std::string rate =
        it.value() < 10 ? fmt::format("{:.2g}", it.value()) : format_amount(it.value());
    table.add({it.name(), it.far_end(), ratio ? format_percent(it.value()) : rate, it.detail()});
  }
  return fmt::format("By {} over the last {}; {}.\n\n{}", printable(top.by()), window, scope,
                     table.text());
}

}  // namespace fabricscope::cli
