#include "analyzer/cli/render_history.h"

#include <cmath>

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "analyzer/counters/link_counters.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

using Figures = api::HistoryFigures;

constexpr int kPartsShown = 8;
constexpr int kFlowsShown = 8;
constexpr int kAlternativesShown = 8;

// A mark for each half of a power of ten, from one in a million.
std::string loss_bar(const Figures& it) {
  if (it.lost() == 0) return "";
  const double length = std::max(1.0, std::round(2 * (std::log10(it.lost() / it.sent()) + 6)));
  std::string bar(static_cast<size_t>(length), it.stands_out() ? '#' : '.');
  return bar;
}

std::string loss_text(double lost, double sent) {
  return sent == 0 ? "-" : lost == 0 ? "0" : format_percent(lost / sent);
}

// The columns of what was never known are left out.
class FigureTable {
 public:
  FigureTable(const std::string& first, const Figures& total) {
    const auto add = [&](bool is_known, const char* heading, Cell cell) {
      if (is_known) columns_.emplace_back(heading, std::move(cell));
    };
    const auto add_count = [&](const char* heading, bool (Figures::*has)() const,
                               double (Figures::*count)() const, bool is_wanted = true) {
      add((total.*has)() && is_wanted, heading, [=](const Figures& it) {
        return (it.*has)() ? analyzer::format_amount((it.*count)()) : "-";
      });
    };
    add(total.has_sent(), ">PROBED", [](const Figures& it) {
      return it.has_sent() ? format_duration(it.minutes_probed() * 1min) : "-";
    });
    add_count(">PROBES", &Figures::has_sent, &Figures::sent);
    add_count(">LOST", &Figures::has_lost, &Figures::lost);
    add(total.has_sent(), ">LOSS",
        [](const Figures& it) { return loss_text(it.lost(), it.sent()); });
    add(total.lost() > 0, "", loss_bar);
    add(total.has_usual_loss_ratio(), ">FABRIC", [](const Figures& it) {
      return loss_text(it.usual_loss_ratio(), it.has_usual_loss_ratio() ? 1 : 0);
    });
    add_count(">ELSEWHERE", &Figures::has_lost_elsewhere, &Figures::lost_elsewhere,
              total.lost_elsewhere() > 0);
    add(total.has_round_trip_us(), ">RTT US", [](const Figures& it) {
      return it.has_round_trip_us() ? fmt::format("{:g}", it.round_trip_us()) : "-";
    });
    add(total.has_round_trip_us(), ">WORST", [](const Figures& it) {
      return it.has_round_trip_us() ? fmt::format("{:g}", it.worst_round_trip_us()) : "-";
    });
    add_count(">ERRORS", &Figures::has_errors, &Figures::errors);
    add_count(">DISCARDS", &Figures::has_discards, &Figures::discards, total.discards() > 0);
    add_count(">PAUSES", &Figures::has_pauses, &Figures::pauses, total.pauses() > 0);
    add_count(">DOWNS", &Figures::has_link_downs, &Figures::link_downs, total.link_downs() > 0);
    add_count(">RESENT", &Figures::has_retransmits, &Figures::retransmits, total.retransmits() > 0);
    std::vector<std::string> headings{first};
    for (const auto& [heading, cell] : columns_) headings.push_back(heading);
    table_ = Table(headings);
  }

  void add(const std::string& name, const Figures& figures) {
    std::vector<std::string> cells{name};
    for (const auto& [heading, cell] : columns_) cells.push_back(cell(figures));
    table_.add(std::move(cells));
  }
  void add_remark(const std::string& text) { table_.add({text}); }
  std::string text() const { return table_.text(); }

 private:
  using Cell = std::function<std::string(const Figures&)>;

  std::vector<std::pair<std::string, Cell>> columns_;
  Table table_{{}};
};

bool is_blank(const Figures& it) { return !it.has_lost_elsewhere() && it.minutes_counted() == 0; }

std::string period_table(const api::History& history) {
  const bool by_day = history.by() == "day";
  FigureTable table(by_day ? "DAY, UTC" : "HOUR, UTC", history.total());
  const auto& periods = history.periods();
  for (auto it = periods.begin(); it != periods.end();) {
    const auto blanks = std::find_if_not(it, periods.end(), is_blank) - it;
    if (blanks > 2) {
      table.add_remark(fmt::format("({} blank)", count_of(blanks, history.by())));
      it += blanks;
      continue;
    }
    const std::tm utc = fmt::gmtime(it->from().seconds());
    table.add(by_day ? fmt::format("{:%Y-%m-%d %a}", utc) : fmt::format("{:%Y-%m-%d %H:%M}", utc),
              *it);
    ++it;
  }
  if (periods.size() > 1) table.add("In all", history.total());
  return table.text();
}

std::string part_table(const api::History& history) {
  if (history.parts_size() < 2) return "";
  FigureTable table(history.type() == "host" ? "CABLE" : "LINK", history.total());
  for (int at = 0; at < std::min(history.parts_size(), kPartsShown); ++at)
    table.add(history.parts(at).name(), history.parts(at).total());
  const int more = history.parts_size() - kPartsShown;
  return "\n" + table.text() +
         (more > 0 ? fmt::format("and {} more that did no worse; --json lists them\n", more) : "");
}

std::string legend_of(const Figures& total) {
  std::vector<std::string> zeros;
  for (const auto& [name, is_zero] :
       {std::pair("discards", total.has_discards() && total.discards() == 0),
        {"pauses", total.has_pauses() && total.pauses() == 0},
        {"link-downs", total.has_link_downs() && total.link_downs() == 0},
        {"retransmissions", total.has_retransmits() && total.retransmits() == 0}}) {
    if (is_zero) zeros.emplace_back(name);
  }
  std::string text = zeros.empty() ? "" : fmt::format("Counted, and zero: {}. ", list_of(zeros));
  if (total.has_sent()) {
    text +=
        "LOSS and RTT are of the whole paths that crossed it; # marks loss that stands out from "
        "the FABRIC's. ";
  }
  if (total.lost_elsewhere() > 0)
    text += "ELSEWHERE is loss that an incident in another place explains, and is not in LOST. ";
  return wrap(text + "A dash is not zero: nothing is known.", "");
}

std::string way_of(const api::KeptFlow& flow) {
  std::vector<std::string> stops{flow.src()};
  for (int at = 1; at + 1 < flow.path_size(); ++at)
    stops.push_back(flow.path(at).substr(0, flow.path(at).find(':')));
  if (flow.path().empty()) stops.emplace_back("...");
  stops.push_back(flow.dst());
  return fmt::format("{}", fmt::join(stops, " > "));
}

std::string flows_of(const api::KeptEvidence& kept, std::string_view role) {
  uint64_t flows = 0;
  uint64_t lossy = 0;
  uint64_t sent = 0;
  uint64_t lost = 0;
  for (const api::KeptFlow& it : kept.flows()) {
    if (it.role() != role) continue;
    ++flows;
    lossy += it.lost() > 0 ? 1 : 0;
    sent += it.sent();
    lost += it.lost();
  }
  if (flows == 0) return "no flow";
  return fmt::format("{} of {} lost probes, {} of {} in all", format_count(lossy),
                     count_of(flows, "flow"), format_count(lost), format_count(sent));
}

std::string flow_table(const api::KeptEvidence& kept) {
  Table table({">SENT", ">LOST", ">RTT US", ">USUAL", "PATH"});
  const auto us = [](bool is_known, double it) { return is_known ? fmt::format("{:g}", it) : "-"; };
  int shown = 0;
  for (const api::KeptFlow& it : kept.flows()) {
    if (it.role() != "suspect" || shown == kFlowsShown) break;
    ++shown;
    table.add({format_count(it.sent()), format_count(it.lost()),
               us(it.has_round_trip_us(), it.round_trip_us()),
               us(it.has_usual_round_trip_us(), it.usual_round_trip_us()), way_of(it)});
  }
  return shown == 0 ? "" : table.text("  ");
}

std::string alternative_table(const api::KeptEvidence& kept) {
  Table table({"LINK", ">LOSSY FLOWS ON IT", ">NEIGHBOURS", ">SENT", ">LOST"});
  for (int at = 0; at < std::min(kept.alternatives_size(), kAlternativesShown); ++at) {
    const api::KeptAlternative& it = kept.alternatives(at);
    table.add({it.link(), format_count(it.lossy_flows()), format_count(it.neighbours()),
               format_count(it.sent()), it.sent() == 0 ? "-" : format_count(it.lost())});
  }
  return kept.alternatives().empty() ? "" : table.text("  ");
}

}  // namespace

std::string render_component_history(const api::History& history, Time now) {
  std::string text =
      fmt::format("{} ({}), since {}\n", printable(history.name()), printable(history.type()),
                  format_time(from_timestamp(history.from()))) +
      wrap(history.summary(), "");
  if (!history.periods().empty())
    text += "\n" + period_table(history) + part_table(history) + "\n" + legend_of(history.total());
  text += history.incidents().empty() ? "\nNo incident named it in that period.\n"
                                      : "\n" + incident_table(history.incidents(), now);
  return text + titled_list("Warnings", history.warnings());
}

std::string render_kept_evidence(const api::KeptEvidence& kept) {
  const Time from = from_timestamp(kept.from());
  const Time to = from_timestamp(kept.to());
  std::string text =
      wrap(fmt::format("{}: {} on {}", kept.incident(), kept.kind(), kept.suspect()), "") +
      fmt::format("It covers {} from {}.\n\n", format_duration(to - from), format_time(from));
  text += wrap(fmt::format("Across the suspects: {}.{}", flows_of(kept, "suspect"),
                           kept.flows_left_out() == 0
                               ? ""
                               : fmt::format(" Left out: {}.",
                                             count_of(kept.flows_left_out(), "more flow"))),
               "") +
          flow_table(kept);
  text += "\n" +
          wrap(fmt::format("On their other links, and not across a suspect: {}.",
                           flows_of(kept, "neighbour")),
               "") +
          alternative_table(kept);
  for (const api::PortView& it : kept.cables()) {
    const Time read_at =
        std::max(from_timestamp(it.near().read_at()), from_timestamp(it.far().read_at()));
    text += fmt::format("\nCounters of {}, at {}\n", printable(it.cable()), format_time(read_at)) +
            counter_tables(it, read_at);
  }
  if (kept.flows().empty()) return text;
  return text +
         fmt::format(
             "\nTo diagnose it again:\n  fabricscope topology export @{} > fabric.yaml\n"
             "  fabricscope evidence {} --lines | fabricscope analyze --topology fabric.yaml -\n",
             printable(kept.topology()), printable(kept.incident()));
}

std::string evidence_lines(const api::KeptEvidence& kept) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string lines;
  for (const api::KeptFlow& flow : kept.flows()) {
    // An empty path is left out, and the two counts are there even as zeros.
    if (google::protobuf::util::MessageToJsonString(flow, &lines, options).ok()) lines += '\n';
  }
  return lines;
}

}  // namespace fabricscope::cli
