#include "analyzer/cli/flow_sheet.h"

#include <algorithm>

#include "analyzer/plan/traffic.h"
#include "common/base/text.h"
#include "common/import/csv_table.h"

namespace fabricscope::cli {
namespace {

using import::CsvTable;

// 0 for an empty cell.
Result<uint64_t> flow_number(const CsvTable& table, std::optional<size_t> column, const char* what,
                             uint64_t most) {
  const std::string_view cell = table.cell(column);
  if (cell.empty()) return 0;
  const auto number = parse_number<uint64_t>(cell);
  if (number && *number > 0 && *number <= most) return *number;
  return table.refuse(
      fmt::format("{} is '{}'; use a whole number from 1 to {}", what, printable(cell), most));
}

}  // namespace

Result<> read_flow_sheet(const import::Document& document, api::PortPlanRequest& request) {
  auto table = CsvTable::find(document, [](const CsvTable::Keys& keys) {
    return std::ranges::count(keys, "src") > 0 && std::ranges::count(keys, "dst") > 0;
  });
  if (!table) return fail("{}: no line has the headings src and dst", document.name);
  std::map<std::string, std::optional<size_t>> columns;
  for (const CsvTable::Keys& keys : {CsvTable::Keys{"src"},
                                     {"dst"},
                                     CsvTable::Keys{"bytes", "size"},
                                     CsvTable::Keys{"queuepairs", "qps"},
                                     {"sourceport", "srcport", "sport", "port"}}) {
    const auto column = table->column(keys);
    FABRICSCOPE_TRY(column);
    columns[std::string(keys.front())] = *column;
  }
  for (;;) {
    const auto more = table->next_row();
    FABRICSCOPE_TRY(more);
    if (!*more) break;
    if (request.flows_size() == kMostPlannedFlows)
      return table->refuse("a plan holds at most " + count_of(kMostPlannedFlows, "flow"));
    api::PortPlanRequest::Flow& flow = *request.add_flows();
    flow.set_src(printable(table->cell(columns["src"])));
    flow.set_dst(printable(table->cell(columns["dst"])));
    if (flow.src().empty() || flow.dst().empty())
      return table->refuse("a flow needs its src and its dst");
    const auto bytes = flow_number(*table, columns["bytes"], "bytes", kMostFlowBytes / 2);
    FABRICSCOPE_TRY(bytes);
    const auto pairs = flow_number(*table, columns["queuepairs"], "queue_pairs", kMostPlannedFlows);
    FABRICSCOPE_TRY(pairs);
    const auto port = flow_number(*table, columns["sourceport"], "source_port", UINT16_MAX);
    FABRICSCOPE_TRY(port);
    flow.set_bytes(*bytes);
    flow.set_queue_pairs(static_cast<uint32_t>(*pairs));
    flow.set_source_port(static_cast<uint32_t>(*port));
  }
  if (request.flows().empty()) return fail("{}: it lists no flow", document.name);
  return {};
}

}  // namespace fabricscope::cli
