#include "analyzer/cli/render_triage.h"

#include <fmt/core.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"
#include "common/formats/host_list.h"

namespace fabricscope::cli {
namespace {

constexpr int kTriageIncidentsShown = 5;
constexpr int kTriageEvidenceShown = 5;
constexpr size_t kLongestHostListShown = 60;

std::string triage_subject(const api::Triage& triage) {
  std::string hosts = compress_host_list({triage.hosts().begin(), triage.hosts().end()});
  if (hosts.size() > kLongestHostListShown) hosts = count_of(triage.hosts().size(), "host");
  return triage.has_job() ? fmt::format("job {} on {}", triage.job(), hosts) : hosts;
}

std::string and_more(size_t count) {
  return count == 0 ? "" : fmt::format("  and {} more; --json lists them\n", format_count(count));
}

}  // namespace

std::string render_triage(const api::Triage& triage, Time now) {
  const char* verdict = triage.network() == "implicated" ? "It is the network"
                        : triage.network() == "cleared"
                            ? "It is not the network"
                            : "It is not known whether it is the network";
  std::string text = wrap(fmt::format("{}, for {}.", verdict, triage_subject(triage)), "") +
                     fmt::format("  From {} to {}\n\n", format_time(from_timestamp(triage.from())),
                                 format_time(from_timestamp(triage.to()))) +
                     wrap(triage.summary(), "");
  if (!triage.incidents().empty()) {
    const int shown = std::min(triage.incidents_size(), kTriageIncidentsShown);
    text += "\n" +
            incident_table({triage.incidents().begin(), triage.incidents().begin() + shown}, now) +
            and_more(static_cast<size_t>(triage.incidents_size() - shown) +
                     triage.incidents_left_out());
  }
  const int shown = std::min(triage.evidence_size(), kTriageEvidenceShown);
  text += titled_list("Evidence",
                      std::vector(triage.evidence().begin(), triage.evidence().begin() + shown)) +
          and_more(static_cast<size_t>(triage.evidence_size() - shown));
  return text + titled_list("Warnings", triage.warnings()) + "\nNext step\n" +
         wrap(triage.advice(), "  ");
}

}  // namespace fabricscope::cli
