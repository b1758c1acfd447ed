#include "analyzer/jobs/diagnosis.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyzer/jobs/job_folder.h"
#include "common/base/text.h"

namespace fabricscope::jobs {
namespace {

constexpr int kMostSkippedListed = 100;
constexpr int kSlowdownDigits = 4;

const char* verdict_name(Verdict verdict) {
  constexpr std::array kNames = {"inconclusive", "healthy",   "workload_imbalance",
                                 "slow_network", "straggler", "hang",
                                 "failed"};
  return kNames.at(static_cast<size_t>(verdict));
}

struct Intake {
  using Skipped = std::vector<std::pair<std::string, std::string>>;

  std::map<std::string, uint32_t> formats;
  Skipped spoiled;  // in a known format
  Skipped unreadable;
  Skipped unrelated;
  std::vector<std::string> cut_short;
};

void offer(const JobFile& file, const std::vector<std::unique_ptr<Examiner>>& examiners,
           Intake& intake) {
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

// A job that hangs is ended by a timeout, and that failure says less than the hang does.
auto weight_of(const JobFinding& finding) {
  const bool blames = !finding.culprits.empty();
  const bool is_aftermath = finding.verdict == Verdict::kFailed && !blames;
  Verdict rank = is_aftermath ? Verdict::kHang : finding.verdict;
  if (finding.troubling) rank = std::max(rank, Verdict::kHealthy);
  return std::tuple(rank, blames, finding.troubling, finding.verdict);
}

// What stands first when no finding may.
std::optional<JobFinding> doubt_of(const std::vector<JobFinding>& findings, const Intake& intake) {
  if (findings.empty()) {
    return JobFinding{
        .summary = intake.spoiled.empty() ? "None of the files is in a format that can be read."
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

void add_finding(const JobFinding& finding, api::JobDiagnosis& diagnosis) {
  api::JobFinding& entry = *diagnosis.add_findings();
  entry.set_verdict(verdict_name(finding.verdict));
  entry.set_summary(printable(finding.summary));
  entry.set_advice(printable(finding.advice));
  entry.set_coverage(printable(finding.coverage));
  if (finding.slowdown) entry.set_slowdown(round_to_digits(*finding.slowdown, kSlowdownDigits));
  for (const std::string& text : finding.evidence) entry.add_evidence(printable(text));
  for (const std::string& text : finding.warnings) diagnosis.add_warnings(printable(text));
  for (const Culprit& it : finding.culprits) {
    api::JobCulprit& culprit = *entry.add_culprits();
    if (it.rank) culprit.set_rank(*it.rank);
    culprit.set_host(printable(it.host));
    culprit.set_reason(printable(it.reason));
  }
}

// Other findings may be of other jobs, whose ranks mean something else.
void take_verdict(const api::JobFinding& first, api::JobDiagnosis& diagnosis) {
  diagnosis.set_verdict(first.verdict());
  diagnosis.set_summary(first.summary());
  diagnosis.set_advice(first.advice());
  // A job's files hold no evidence from the fabric itself.
  diagnosis.set_network("unknown");
  diagnosis.mutable_slowdown()->set_null_value(google::protobuf::NULL_VALUE);
  if (first.has_slowdown()) diagnosis.mutable_slowdown()->set_number_value(first.slowdown());
  std::set<uint32_t> ranks;
  std::set<std::string> hosts = {""};
  for (const api::JobCulprit& it : first.culprits()) {
    if (it.has_rank()) ranks.insert(it.rank());
    if (hosts.insert(it.host()).second) diagnosis.add_culprit_hosts(it.host());
  }
  diagnosis.mutable_culprit_ranks()->Assign(ranks.begin(), ranks.end());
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
  std::stable_sort(findings.begin(), findings.end(), [](const JobFinding& a, const JobFinding& b) {
    return weight_of(a) > weight_of(b);
  });
  if (auto doubt = doubt_of(findings, intake)) findings.insert(findings.begin(), std::move(*doubt));

  api::JobDiagnosis diagnosis;
  for (const JobFinding& it : findings) add_finding(it, diagnosis);
  take_verdict(diagnosis.findings(0), diagnosis);
  add_intake(intake, diagnosis);
  return diagnosis;
}

}  // namespace fabricscope::jobs
