#include "analyzer/cli/render_job.h"

#include <algorithm>

#include "analyzer/cli/table.h"
#include "common/base/text.h"

namespace fabricscope::cli {
namespace {

// `--json` has the rest.
constexpr int kMostCulpritsShown = 16;
constexpr int kMostOtherFindingsShown = 8;
constexpr int kMostSkippedShown = 5;

std::string job_section(const char* title, const std::string& body) {
  return body.empty() ? "" : fmt::format("\n{}\n{}", title, body);
}

template <class Texts>
std::string job_bullets(const Texts& texts) {
  std::string text;
  for (const std::string& it : texts) text += wrap(it, "  - ");
  return text;
}

std::string and_more(size_t all, int shown) {
  return all > static_cast<size_t>(shown)
             ? fmt::format("  and {} more\n", format_count(all - shown))
             : "";
}

std::string culprit_lines(const api::JobFinding& finding) {
  std::vector<std::string> names;
  size_t width = 0;
  for (int at = 0; at < std::min(finding.culprits_size(), kMostCulpritsShown); ++at) {
    const api::JobCulprit& it = finding.culprits(at);
    const std::string rank = it.has_rank() ? fmt::format("rank {}", it.rank()) : "";
    names.push_back(rank + (it.has_rank() && !it.host().empty() ? " on " : "") + it.host());
    width = std::max(width, names.back().size());
  }
  std::string text;
  for (size_t at = 0; at < names.size(); ++at)
    text += wrap(finding.culprits(static_cast<int>(at)).reason(),
                 fmt::format("  {:<{}}  ", names[at], width));
  return text + and_more(finding.culprits_size(), kMostCulpritsShown);
}

std::string other_findings(const api::JobDiagnosis& diagnosis) {
  std::string text;
  for (int at = 1; at < std::min(diagnosis.findings_size(), kMostOtherFindingsShown + 1); ++at) {
    const api::JobFinding& it = diagnosis.findings(at);
    text += wrap(fmt::format("{}: {} {}", it.verdict(), it.summary(), it.coverage()), "  - ");
  }
  return text + and_more(diagnosis.findings_size() - 1, kMostOtherFindingsShown);
}

std::string skipped_files(const api::JobDiagnosis& diagnosis) {
  std::string text;
  for (int at = 0; at < std::min(diagnosis.skipped_size(), kMostSkippedShown); ++at)
    text += fmt::format("  {}: {}\n", diagnosis.skipped(at).path(), diagnosis.skipped(at).reason());
  return text + and_more(diagnosis.files_skipped(), kMostSkippedShown);
}

}  // namespace

std::string render_job(const api::JobDiagnosis& diagnosis) {
  const api::JobFinding& first = diagnosis.findings(0);
  std::string text =
      wrap(diagnosis.summary(), "") + "\n" + wrap(diagnosis.verdict(), "  Verdict   ");
  if (first.has_slowdown()) text += fmt::format("  Slowdown  {:.2f} times\n", first.slowdown());
  text += "  Network   unknown: a job's files hold no evidence from the fabric\n";
  std::vector<std::string> formats;
  for (const auto& it : diagnosis.formats())
    formats.push_back(count_of(it.files(), it.format() + " file"));
  if (!formats.empty()) text += wrap(list_of(formats, formats.size()), "  Read      ");
  if (!first.coverage().empty()) text += wrap(first.coverage(), "  Coverage  ");
  return text + job_section("Culprits", culprit_lines(first)) +
         job_section("Evidence", job_bullets(first.evidence())) +
         job_section("Also found", other_findings(diagnosis)) +
         job_section("Warnings", job_bullets(diagnosis.warnings())) +
         job_section("Left out", skipped_files(diagnosis)) +
         job_section("Next step", diagnosis.advice().empty() ? "" : wrap(diagnosis.advice(), "  "));
}

}  // namespace fabricscope::cli
