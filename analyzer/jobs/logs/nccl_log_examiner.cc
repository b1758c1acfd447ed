#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/logs/completion_errors.h"
#include "analyzer/jobs/logs/disjoint_sets.h"
#include "analyzer/jobs/logs/logged_job.h"
#include "analyzer/jobs/logs/slow_hosts.h"
#include "common/base/text.h"
#include "common/jobs/log_text.h"

namespace fabricscope::jobs {
namespace {

struct NcclLogFiles {
  LoggedJob job;
  std::vector<std::string> paths;

  void merge(NcclLogFiles&& other) {
    job.merge(std::move(other.job));
    paths.insert(paths.end(), other.paths.begin(), other.paths.end());
  }
};

// Files are of one job if they share a communicator. Where the version prints no id, a file with
// every rank is a job, and the others go by the job's size.
std::vector<NcclLogFiles> nccl_logs_by_job(std::vector<NcclLogFiles> files) {
  DisjointSets<std::string> linked;
  for (const NcclLogFiles& file : files) {
    const LoggedJob::Ranks ranks = file.job.ranks();
    std::set<std::string> marks = file.job.communicators;
    if (marks.empty() && (ranks.size == 0 || ranks.seen < ranks.size)) {
      marks.insert(std::to_string(ranks.size));
    }
    linked.add(marks);
  }
  for (size_t i = 0; i < files.size(); ++i) {
    if (linked.root(i) != i) files[linked.root(i)].merge(std::move(files[i]));
  }
  std::vector<NcclLogFiles> jobs;
  for (size_t i = 0; i < files.size(); ++i) {
    if (linked.root(i) == i) jobs.push_back(std::move(files[i]));
  }
  // Files that give no rank, such as standard error, belong to the job if there is only one.
  if (jobs.size() == 2 && linked.has("0")) {
    if (jobs[0].job.ranks().size == 0) std::swap(jobs[0], jobs[1]);
    jobs[0].merge(std::move(jobs[1]));
    jobs.pop_back();
  }
  return jobs;
}

// Quotes a few hosts' own troubles. Returns the first that ends a process, or nothing.
std::string add_nccl_warnings(const LoggedJob& job, JobFinding& finding) {
  constexpr size_t kShown = 3;
  std::string fatal;
  size_t faults = 0;
  size_t quotes = 0;
  for (const auto& [name, host] : job.hosts) {
    if (!host.port_fault.empty() && faults++ < kShown) {
      finding.warnings.push_back(fmt::format("{} logged {}.", name, host.port_fault));
    }
    const std::string& text = host.fatal.empty() ? host.warning : host.fatal;
    if (text.empty()) continue;
    const std::string quote = fmt::format("{} logged \"{}\".", name, text);
    const bool first_fatal = fatal.empty() && !host.fatal.empty();
    if (first_fatal) fatal = quote;
    if (quotes++ < kShown || first_fatal) finding.evidence.push_back(quote);
  }
  if (faults > kShown)
    finding.warnings.push_back(
        fmt::format("{} hosts logged a port or an adapter going down.", faults));
  return fatal;
}

std::string nccl_log_coverage(const NcclLogFiles& files) {
  const LoggedJob::Ranks ranks = files.job.ranks();
  std::string text = fmt::format(
      "NCCL's lines from {} in {}; ", count_of(files.job.hosts.size(), "named host"),
      files.paths.size() == 1 ? files.paths.front() : count_of(files.paths.size(), "file"));
  text += ranks.size == 0 ? "none gives the job's size."
                          : fmt::format("{} of {} ranks.", ranks.seen, ranks.size);
  if (files.job.cut_files > 0)
    text += fmt::format(" {} cut short.", count_of(files.job.cut_files, "file"));
  if (files.job.may_be_several_jobs()) {
    text += " The ranks look like those of several jobs, so hosts' set-ups are not compared.";
  }
  if (files.job.overflowed) text += " There were more processes or errors than are kept.";
  return text;
}

JobFinding diagnose_nccl_log(const NcclLogFiles& files) {
  const LoggedJob& job = files.job;
  JobFinding finding = find_slow_hosts(job);
  // What stopped the job comes before what slowed it.
  const auto overrule = [&finding](Verdict verdict, std::string summary, std::string advice) {
    finding.verdict = verdict;
    finding.summary = std::move(summary);
    finding.advice = std::move(advice);
    finding.culprits.clear();
  };
  const std::string fatal = add_nccl_warnings(job, finding);
  if (job.first_timeout) {
    const std::vector<uint32_t> ranks(job.timed_out_ranks.begin(), job.timed_out_ranks.end());
    finding.evidence.push_back(fmt::format("PyTorch's watchdog timed out{}, first in {} number {}.",
                                           ranks.empty() ? "" : " on " + ranks_text(ranks),
                                           job.first_timeout->operation,
                                           job.first_timeout->sequence));
  }
  if (!job.errors.empty()) {
    JobFinding failure = explain_completion_errors(job);
    overrule(failure.verdict, failure.summary, failure.advice);
    finding.culprits = std::move(failure.culprits);
    finding.evidence.insert(finding.evidence.begin(), failure.evidence.begin(),
                            failure.evidence.end());
  } else if (!fatal.empty()) {
    overrule(
        Verdict::kFailed, fatal,
        "No connection timed out, so nothing points to a path. Look at that host's GPU, adapter "
        "and kernel log, and at the job's own use of memory, before draining it.");
  } else if (job.first_timeout) {
    overrule(Verdict::kHang, "A collective timed out, and NCCL logged no RDMA error.",
             "Do not drain the ranks that report it: they were waiting. Flight recorder dumps show "
             "for whom.");
  } else if (finding.verdict == Verdict::kInconclusive) {
    finding.summary =
        "NCCL's log shows no failure and singles out no host, but a log of "
        "start-up cannot show that a job ran well.";
    finding.advice = "Do not drain anything on this evidence.";
  }
  finding.coverage = nccl_log_coverage(files);
  return finding;
}

class NcclLogExaminer : public Examiner {
 public:
  Result<const char*> add(const JobFile& file) override {
    if (!NcclLogParser::worth_parsing(file.content)) return nullptr;
    NcclLogFiles log{{}, {file.path}};
    log.job.cut_files = file.cut_short || !file.content.ends_with('\n') ? 1 : 0;
    NcclLogParser parser;
    bool any = false;
    log_text::for_each_line(file.content, [&](std::string_view line, bool whole) {
      const std::vector<NcclMessage> messages = parser.parse(line, whole);
      for (const NcclMessage& message : messages) log.job.add(message);
      any |= !messages.empty();
      // NCCL puts an empty line before each warning, to which a launcher may add its prefix.
      line = trim(line);
      if (messages.empty() && !line.empty() && !line.ends_with(':')) log.job.add_other_line();
    });
    if (!any) return nullptr;
    files_.push_back(std::move(log));
    return "nccl_log";
  }

  std::vector<JobFinding> conclude() override {
    const std::vector<NcclLogFiles> jobs = nccl_logs_by_job(std::move(files_));
    files_.clear();
    std::vector<JobFinding> findings;
    findings.reserve(jobs.size());
    for (const NcclLogFiles& job : jobs) findings.push_back(diagnose_nccl_log(job));
    return findings;
  }

 private:
  std::vector<NcclLogFiles> files_;
};

}  // namespace

std::unique_ptr<Examiner> make_nccl_log_examiner() { return std::make_unique<NcclLogExaminer>(); }

}  // namespace fabricscope::jobs
