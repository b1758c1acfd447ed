#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/logs/disjoint_sets.h"
#include "analyzer/jobs/logs/log_finding.h"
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
    for (const NcclLogFiles& job : jobs) {
      findings.push_back(explain_logged_job(job.job));
      findings.back().coverage = nccl_log_coverage(job);
    }
    return findings;
  }

 private:
  std::vector<NcclLogFiles> files_;
};

}  // namespace

std::unique_ptr<Examiner> make_nccl_log_examiner() { return std::make_unique<NcclLogExaminer>(); }

}  // namespace fabricscope::jobs
