#include <algorithm>
#include <set>

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/stragglers/what_if.h"

namespace fabricscope::jobs {
namespace {

class OperationTableExaminer : public Examiner {
 public:
  Result<const char*> add(const JobFile& file) override {
    if (!is_operation_table(file.content)) return nullptr;
    auto table = read_operation_table(file.content);
    FABRICSCOPE_TRY(table);
    std::set<uint32_t> ranks;
    for (const TimedOperation& it : table->operations) ranks.insert(it.rank);
    // A table of other ranks than those before it is more of the same job.
    if (jobs_.empty() || std::any_of(ranks.begin(), ranks.end(),
                                     [&](uint32_t rank) { return ranks_.contains(rank); })) {
      jobs_.push_back({file.path, std::move(*table)});
      ranks_.clear();
    } else {
      OperationTable& job = jobs_.back().table;
      job.operations.insert(job.operations.end(), table->operations.begin(),
                            table->operations.end());
      job.unread_rows += table->unread_rows;
    }
    ranks_.merge(ranks);
    return "operation_table";
  }

  std::vector<JobFinding> conclude() override {
    std::vector<JobFinding> findings;
    findings.reserve(jobs_.size());
    for (Job& job : jobs_) {
      findings.push_back(explain_steps(std::move(job.table)));
      if (jobs_.size() > 1) findings.back().coverage += fmt::format(" From {}.", job.path);
    }
    return findings;
  }

 private:
  struct Job {
    std::string path;
    OperationTable table;
  };
  std::vector<Job> jobs_;
  std::set<uint32_t> ranks_;  // of the last
};

}  // namespace

std::unique_ptr<Examiner> make_operation_table_examiner() {
  return std::make_unique<OperationTableExaminer>();
}

}  // namespace fabricscope::jobs
