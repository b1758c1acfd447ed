#include "analyzer/jobs/diagnosis.h"

#include <algorithm>
#include <map>

#include "analyzer/jobs/finding_text.h"
#include "analyzer/jobs/host_layouts.h"
#include "analyzer/jobs/job_folder.h"
#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

constexpr int kMostSkippedListed = 100;

struct Intake {
  using Skipped = std::vector<std::pair<std::string, std::string>>;

  std::map<std::string, uint32_t> formats;
  Skipped spoiled;  // in a known format
  Skipped unreadable;
  Skipped unrelated;
  std::vector<std::string> cut_short;
  HostLayouts layouts;
};

void offer(const JobFile& file, const std::vector<std::unique_ptr<Examiner>>& examiners,
           Intake& intake) {
  // A layout says nothing of how the job ran, so one of no use casts no doubt.
  const Result<bool> is_layout = intake.layouts.add(file);
  if (!is_layout) intake.unrelated.emplace_back(file.path, is_layout.error().message);
  if (is_layout.value_or(false)) ++intake.formats[HostLayouts::kFormat];
  if (is_layout.value_or(true)) return;
  bool is_known = false;
  for (const auto& examiner : examiners) {
    const Result<const char*> format = examiner->add(file);
    if (!format) {
      intake.spoiled.emplace_back(file.path, format.error().message);
    } else if (*format != nullptr) {
      ++intake.formats[*format];
    }
    is_known |= !format || *format != nullptr;
  }
  if (is_known && file.cut_short) intake.cut_short.push_back(file.path);
  if (!is_known)
    intake.unrelated.emplace_back(
        file.path, file.content.empty() ? "it is empty" : "it is in no known format");
}

// What stands first when no finding may.
std::optional<JobFinding> doubt_of(const std::vector<JobFinding>& findings, const Intake& intake) {
  if (findings.empty()) {
    const bool knows_none = intake.spoiled.empty() && intake.layouts.empty();
    return JobFinding{
        .summary = knows_none ? "None of the files is in a format that can be read."
                              : "None of the files could be used.",
        .advice =
            "Give flight recorder dumps, NCCL Inspector, RAS or debug output, nccl-tests output, "
            "Kineto traces or a table of operations."};
  }
  const size_t lost = intake.spoiled.size() + intake.unreadable.size() + intake.cut_short.size();
  if (findings.front().verdict != Verdict::kHealthy || lost == 0) return std::nullopt;
  return JobFinding{
      .summary =
          fmt::format("What could be read shows nothing wrong, but {} could not be read whole.",
                      count_of(lost, "file")),
      .advice = "A job in trouble often leaves its files unfinished. Look at those files."};
}

void add_intake(const Intake& intake, api::JobDiagnosis& diagnosis) {
  for (const auto& [format, files] : intake.formats) {
    api::JobDiagnosis::Format& entry = *diagnosis.add_formats();
    entry.set_format(format);
    entry.set_files(files);
  }
  if (!intake.cut_short.empty()) {
    diagnosis.add_warnings(printable(
        fmt::format("Decompression stopped short of the end of {}.", list_of(intake.cut_short))));
  }
  for (const auto* list : {&intake.spoiled, &intake.unreadable, &intake.unrelated}) {
    diagnosis.set_files_skipped(diagnosis.files_skipped() + static_cast<uint32_t>(list->size()));
    for (const auto& [path, reason] : *list) {
      if (diagnosis.skipped_size() == kMostSkippedListed) break;
      api::JobDiagnosis::Skipped& entry = *diagnosis.add_skipped();
      entry.set_path(printable(path));
      entry.set_reason(printable(reason));
    }
  }
}

}  // namespace

Result<api::JobDiagnosis> diagnose_files(const std::vector<std::string>& paths,
                                         std::vector<std::unique_ptr<Examiner>> examiners) {
  auto listing = list_job_files(paths);
  FABRICSCOPE_TRY(listing);
  Intake intake{.unrelated = std::move(listing->skipped)};
  JobFileReader reader;
  for (const std::string& path : listing->files) {
    if (const auto file = reader.read(path)) {
      offer(*file, examiners, intake);
    } else {
      intake.unreadable.emplace_back(path, file.error().message);
    }
  }
  std::vector<JobFinding> findings;
  for (auto& examiner : examiners) {
    for (JobFinding& it : examiner->conclude()) findings.push_back(std::move(it));
    examiner.reset();
  }
  for (JobFinding& it : findings) intake.layouts.weigh(it);
  sort_findings(findings);
  if (auto doubt = doubt_of(findings, intake)) findings.insert(findings.begin(), std::move(*doubt));

  api::JobDiagnosis diagnosis;
  set_findings(findings, diagnosis);
  // A job's files hold no evidence from the fabric itself.
  diagnosis.set_network("unknown");
  add_intake(intake, diagnosis);
  return diagnosis;
}

}  // namespace fabricscope::jobs
