#include <map>

#include "collector/jobs/job_roster.h"
#include "collector/jobs/marked_table.h"
#include "collector/jobs/scheduler.h"
#include "common/base/text.h"
#include "common/formats/host_list.h"

namespace fabricscope::collector {
namespace {

// In the order of their letters in squeue's format.
enum SqueueColumn { kRawId, kShownId, kJobState, kStartTime, kNodeList, kUserName, kJobName };
constexpr std::string_view kSqueueLetters = "AiTSNuj";

// squeue's --json is no choice: it needs plugins that are often absent, and its schema changes with
// each release. Nor is --states, which misses a running job that has a flag set.
std::vector<std::string> squeue_arguments(const std::string& mark) {
  std::string format = "--format=";
  for (const char letter : kSqueueLetters) format += fmt::format("%{}{}", letter, mark);
  return {"--all", "--local", "--noheader", format};
}

Result<> add_squeue_row(const MarkedRow& row, bool suspended, wire::Job& job) {
  const auto hosts = expand_host_list(row[kNodeList]);
  FABRICSCOPE_TRY(hosts);
  const auto seconds = parse_number<uint32_t>(row[kStartTime]);
  if (!seconds) {
    return fail("its start, '{}', is not in seconds; SLURM_TIME_FORMAT must reach squeue",
                tidy_name(row[kStartTime]));
  }
  // The first component speaks for a heterogeneous job.
  if (job.hosts().empty() || row[kShownId].ends_with("+0")) {
    job.set_name(tidy_name(row[kJobName]));
    job.set_user(tidy_name(row[kUserName]));
    job.set_started_us(Duration(std::chrono::seconds(*seconds)).count());
  }
  for (const std::string& host : *hosts) job.add_hosts(tidy_name(host));
  for (const std::string_view alias : {row[kRawId], row[kShownId]}) {
    if (alias != job.id()) job.add_aliases(tidy_name(alias));
  }
  job.set_suspended(job.suspended() || suspended);
  return {};
}

JobListing read_squeue(std::string_view output, std::string_view mark) {
  const auto rows = read_marked_table(output, mark, kSqueueLetters.size());
  FABRICSCOPE_TRY(rows);
  std::map<std::string, wire::Job> by_id;
  for (const MarkedRow& row : *rows) {
    // In any other state its processes have yet to start, or are being ended.
    const std::string_view state = row[kJobState];
    const bool suspended = state == "SUSPENDED" || state == "STOPPED";
    if (!suspended && state != "RUNNING" && state != "SIGNALING" && state != "RESIZING") continue;
    // A job may hold a burst buffer and nothing else.
    if (row[kNodeList].empty()) continue;
    const std::string id = tidy_name(row[kShownId].substr(0, row[kShownId].find('+')));
    wire::Job& job = by_id[id];
    job.set_id(id);
    if (const auto added = add_squeue_row(row, suspended, job); !added)
      return fail("job {}: {}", id, added.error().message);
  }
  std::vector<wire::Job> jobs;
  jobs.reserve(by_id.size());
  for (auto& [id, job] : by_id) jobs.push_back(std::move(job));
  return jobs;
}

}  // namespace

Scheduler slurm_scheduler() {
  return {.source = kSlurmSource,
          .command = {"squeue"},
          .environment = {"SLURM_TIME_FORMAT=%s"},
          .arguments = squeue_arguments,
          .read = read_squeue};
}

}  // namespace fabricscope::collector
