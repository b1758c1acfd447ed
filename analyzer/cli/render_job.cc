#include "analyzer/cli/render_job.h"

#include <algorithm>

#include <fmt/core.h>

#include "analyzer/cli/render.h"
#include "analyzer/cli/table.h"
#include "common/base/text.h"
#include "common/base/timestamp.h"

namespace fabricscope::cli {
namespace {

// `--json` has the rest.
constexpr int kMostCulpritsShown = 16;
constexpr int kMostOtherFindingsShown = 8;
constexpr int kMostSkippedShown = 5;
constexpr int kMostErrorsShown = 5;
constexpr size_t kMostLinksShown = 12;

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

template <class Answer>
std::string other_findings(const Answer& diagnosis) {
  std::string text;
  for (int at = 1; at < std::min(diagnosis.findings_size(), kMostOtherFindingsShown + 1); ++at) {
    const api::JobFinding& it = diagnosis.findings(at);
    text += wrap(fmt::format("{}: {} {}", it.verdict(), it.summary(), it.coverage()), "  - ");
  }
  return text + and_more(std::max(diagnosis.findings_size() - 1, 0), kMostOtherFindingsShown);
}

std::string skipped_files(const api::JobDiagnosis& diagnosis) {
  std::string text;
  for (int at = 0; at < std::min(diagnosis.skipped_size(), kMostSkippedShown); ++at)
    text += fmt::format("  {}: {}\n", diagnosis.skipped(at).path(), diagnosis.skipped(at).reason());
  return text + and_more(diagnosis.files_skipped(), kMostSkippedShown);
}

template <class Answer>
std::string verdict_lines(const Answer& answer) {
  std::string text = wrap(answer.verdict(), "  Verdict   ");
  if (answer.slowdown().has_number_value())
    text += fmt::format("  Slowdown  {:.2f} times\n", answer.slowdown().number_value());
  return text;
}

template <class Answer>
std::string finding_sections(const Answer& answer) {
  if (answer.findings().empty()) return "";
  return job_section("Culprits", culprit_lines(answer.findings(0))) +
         job_section("Evidence", job_bullets(answer.findings(0).evidence())) +
         job_section("Also found", other_findings(answer));
}

std::string next_step(const std::string& advice) {
  return job_section("Next step", advice.empty() ? "" : wrap(advice, "  "));
}

// "4711 (llama, ada, from slurm), running since 2026-12-25 10:00:00 UTC"
std::string identity_of(const api::JobView& view) {
  std::string about;
  for (const std::string* it : {&view.name(), &view.user()}) {
    if (!it->empty()) about.append(*it).append(", ");
  }
  const std::string started = format_time(from_timestamp(view.started_at()));
  return fmt::format("{} ({}from {}), {}", view.id(), about, view.source(),
                     view.has_ended_at() ? fmt::format("ran from {} to {}", started,
                                                       format_time(from_timestamp(view.ended_at())))
                                         : fmt::format("{}, started at {}", view.state(), started));
}

std::string error_lines(const api::JobNetwork& network) {
  std::string text;
  for (int at = 0; at < std::min(network.error_paths_size(), kMostErrorsShown); ++at) {
    const api::JobErrorPath& it = network.error_paths(at);
    text += wrap(fmt::format("{}: {}", format_time(from_timestamp(it.at())), it.text()), "  - ");
    if (it.links().empty()) continue;
    text += wrap(list_of({it.links().begin(), it.links().end()}, kMostLinksShown),
                 it.exact() ? "    It takes " : "    It may take ");
  }
  return text + and_more(network.error_paths_size(), kMostErrorsShown);
}

bool is_in_trouble(const api::JobView& view) {
  return view.network() == "implicated" ||
         (view.verdict() != "healthy" && view.verdict() != "inconclusive");
}

}  // namespace

std::string render_job(const api::JobDiagnosis& diagnosis) {
  std::string text = wrap(diagnosis.summary(), "") + "\n" + verdict_lines(diagnosis);
  text += "  Network   unknown: a job's files hold no evidence from the fabric\n";
  std::vector<std::string> formats;
  for (const auto& it : diagnosis.formats())
    formats.push_back(count_of(it.files(), it.format() + " file"));
  if (!formats.empty()) text += wrap(list_of(formats, formats.size()), "  Read      ");
  const std::string& coverage = diagnosis.findings(0).coverage();
  if (!coverage.empty()) text += wrap(coverage, "  Coverage  ");
  return text + finding_sections(diagnosis) +
         job_section("Warnings", job_bullets(diagnosis.warnings())) +
         job_section("Left out", skipped_files(diagnosis)) + next_step(diagnosis.advice());
}

std::string render_job_view(const api::JobView& view, Time now) {
  const api::JobNetwork& network = view.fabric();
  std::string text = wrap(view.summary(), "") + "\n" + wrap(identity_of(view), "  Job       ");
  if (!view.hosts().empty())
    text += wrap(list_of({view.hosts().begin(), view.hosts().end()}), "  Hosts     ");
  text += wrap(format_time(from_timestamp(view.at())), "  As of     ") + verdict_lines(view);
  text += wrap(view.network() + (network.summary().empty() ? "" : ". " + network.summary()),
               "  Network   ");
  if (!view.findings().empty() && !view.findings(0).coverage().empty())
    text += wrap(view.findings(0).coverage(), "  Coverage  ");
  return text + finding_sections(view) +
         job_section("In the fabric", job_bullets(network.evidence())) +
         job_section("Failed operations", error_lines(network)) +
         job_section("Incidents",
                     view.incidents().empty() ? "" : incident_table(view.incidents(), now)) +
         job_section("Warnings", job_bullets(view.warnings())) + next_step(view.advice());
}

std::string render_jobs(const api::Jobs& jobs, Time now) {
  Table table({"ID", "NAME", "USER", ">HOSTS", "AGE", "VERDICT", "NETWORK", "CULPRITS"});
  for (const bool troubled : {true, false}) {
    for (const api::JobView& it : jobs.jobs()) {
      if (is_in_trouble(it) != troubled) continue;
      table.add({it.id(), it.name(), it.user(), format_count(it.hosts_size()),
                 format_duration(now - from_timestamp(it.started_at())),
                 it.state() == "suspended" ? it.state() : it.verdict(), it.network(),
                 list_of({it.culprit_hosts().begin(), it.culprit_hosts().end()}, 3)});
    }
  }
  return (jobs.jobs().empty() ? "No job is known to be running.\n" : table.text()) +
         job_section("Warnings", job_bullets(jobs.warnings()));
}

}  // namespace fabricscope::cli
