#include "analyzer/cli/render_acceptance.h"

#include <fmt/format.h>

#include "analyzer/acceptance/criteria.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/formats/host_list.h"

namespace fabricscope::cli {
namespace {

constexpr uint32_t kMostUntestedShown = 3;

std::string heading_of(const api::CableResult& cable) {
  return printable(cable.label().empty()
                       ? cable.name()
                       : fmt::format("{} (cable {})", cable.name(), cable.label()));
}

std::string criteria_table(const api::Acceptance& result) {
  Table table({"CRITERION", "NEED", ">PASSED", ">FAILED", ">UNTESTED", "LIMIT"});
  for (const api::CriterionSummary& it : result.criteria()) {
    if (it.need() == "ignored") {
      table.add({it.name(), it.need()});
      continue;
    }
    table.add({it.name(), it.need(), format_count(it.passed()), format_count(it.failed()),
               format_count(it.untested()), it.limit()});
  }
  return table.text();
}

std::string failed_cables(const api::Acceptance& result) {
  std::string text;
  for (const api::CableResult& cable : result.cables()) {
    if (cable.verdict() != acceptance::kFailed) continue;
    text += "  " + heading_of(cable) + "\n";
    for (const api::CriterionResult& it : cable.criteria()) {
      if (it.verdict() == acceptance::kFailed)
        text += wrap(it.reason(), fmt::format("    {:<9}", it.name()));
    }
  }
  return text.empty() ? "" : "\nFailed\n" + text;
}

// One cause often leaves every cable untested, so a few stand for the rest.
std::string untested_cables(const api::Acceptance& result, const std::string& criterion) {
  std::string text;
  uint32_t count = 0;
  for (const api::CableResult& cable : result.cables()) {
    for (const api::CriterionResult& it : cable.criteria()) {
      if (cable.verdict() != acceptance::kUntested || it.name() != criterion ||
          it.verdict() != acceptance::kUntested || ++count > kMostUntestedShown)
        continue;
      text += wrap(heading_of(cable) + ": " + it.reason(), "  - ");
    }
  }
  if (count > kMostUntestedShown)
    text += fmt::format("  and {} more; see --all\n", format_count(count - kMostUntestedShown));
  return text.empty() ? "" : fmt::format("\nUntested for {}\n{}", criterion, text);
}

std::string every_cable(const api::Acceptance& result) {
  std::string text;
  for (const api::CableResult& cable : result.cables()) {
    text += fmt::format("\n{}: {}\n", heading_of(cable), cable.verdict());
    for (const api::CriterionResult& it : cable.criteria())
      text += wrap(it.reason(), fmt::format("  {:<9}{:<10}", it.name(), it.verdict()));
  }
  return text;
}

}  // namespace

std::string render_acceptance(const api::Acceptance& result, bool all) {
  std::string text = wrap(result.summary(), "");
  text += wrap(fmt::format("{}, for {} from {}",
                           compress_host_list({result.hosts().begin(), result.hosts().end()}),
                           format_duration(result.seconds() * 1s),
                           format_time(from_timestamp(result.started_at()))),
               "");
  text += "\n" + criteria_table(result) + (all ? every_cable(result) : failed_cables(result));
  for (const api::CriterionSummary& it : result.criteria()) {
    if (!all && it.need() == "required") text += untested_cables(result, it.name());
  }
  return text + titled_list("Notes", result.warnings());
}

std::string render_standing(const api::Acceptance& result) {
  std::vector<std::string> lacking;
  for (const api::CriterionSummary& it : result.criteria()) {
    if (it.need() == "required" && it.untested() > 0 && result.untested() > 0)
      lacking.push_back(it.name());
  }
  return fmt::format("{} failed, {} passing, {} untested{}", format_count(result.failed()),
                     format_count(result.passed()), format_count(result.untested()),
                     lacking.empty() ? "" : fmt::format(" ({})", fmt::join(lacking, ", ")));
}

}  // namespace fabricscope::cli
