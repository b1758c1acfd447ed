#include <array>

#include "collector/jobs/maintenance_query.h"
#include "collector/jobs/marked_table.h"
#include "common/formats/host_list.h"

namespace fabricscope::collector {
namespace {

// In the order of the paths.
enum CordonColumn { kCordonedName, kUnschedulable, kQuarantined };
// NVSentinel sets that annotation when it cordons a node for a fault.
constexpr std::array kCordonPaths = {".metadata.name", ".spec.unschedulable",
                                     ".metadata.annotations.quarantineHealthEventIsCordoned"};

std::vector<std::string> cordon_arguments(const std::string& mark) {
  std::string output = "--output=jsonpath={range .items[*]}";
  for (const char* path : kCordonPaths) output += fmt::format("{{{}}}{}", path, mark);
  return {"get", "nodes", "--field-selector=spec.unschedulable=true", output + "{end}"};
}

Result<MaintainedHosts> read_cordons(std::string_view output, std::string_view mark) {
  const auto rows = read_marked_table(output, mark, kCordonPaths.size());
  FABRICSCOPE_TRY(rows);
  if (rows->size() > kMostListedHosts) return fail("it lists over {} hosts", kMostListedHosts);
  MaintainedHosts hosts;
  for (const MarkedRow& row : *rows) {
    if (row[kUnschedulable] == "true" && row[kQuarantined] != "True")
      hosts[tidy_name(row[kCordonedName])] = "cordoned";
  }
  return hosts;
}

}  // namespace

MaintenanceQuery kubernetes_maintenance(std::vector<std::string> pods_command) {
  // The last one counts, and one that is meant for pods would match no node.
  pods_command.emplace_back("--selector=");
  return {.command = std::move(pods_command),
          .arguments = cordon_arguments,
          .read = read_cordons,
          .remedy = "let the account list nodes, or set jobs.kubernetes.maintenance to false"};
}

}  // namespace fabricscope::collector
