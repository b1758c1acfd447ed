#include <fmt/core.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

std::string check_figures(const api::Check& check) {
  Table table({"", ""});
  table.add({"Hosts", list_of({check.hosts().begin(), check.hosts().end()})});
  table.add(
      {"Probes", fmt::format("{} of {} lost in {} s, on {}", format_count(check.probes_lost()),
                             format_count(check.probes_sent()), check.seconds(),
                             count_of(check.flows(), "flow"))});
  table.add(
      {"Links", fmt::format("{} of {} covered, counting each direction",
                            format_count(check.links_covered()), format_count(check.links()))});
  if (check.has_faintest_loss()) {
    table.add(
        {"Faintest loss", fmt::format("{} could be seen on every covered link, and {} on half",
                                      format_percent(check.faintest_loss()),
                                      format_percent(check.faintest_loss_median()))});
  }
  return table.text();
}

}  // namespace

std::string render_check(const api::Check& check, Time now) {
  std::string text = wrap(check.summary(), "");
  // A check that was cut short has no figures.
  if (!check.hosts().empty()) text += "\n" + check_figures(check);
  if (!check.warnings().empty()) text += "\nWarnings\n";
  for (const std::string& warning : check.warnings()) text += wrap(warning, "  - ");
  if (!check.incidents().empty()) text += "\n" + incident_table(check.incidents(), now);
  return text;
}

}  // namespace fabricscope::cli
