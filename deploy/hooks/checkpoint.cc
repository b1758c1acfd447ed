#include "deploy/hooks/checkpoint.h"

#include <algorithm>
#include <array>
#include <set>

#include "common/base/text.h"
#include "deploy/hooks/state_table.h"
#include "deploy/hooks/tool.h"

namespace fabricscope::hooks {
namespace {

enum AskedColumn { kAskedStamp, kAskedKey, kAskedSource, kAskedJob, kAskedAnswer };

// In the order of JobAnswer.
constexpr std::array kAnswerWords = {"asked", "perhaps asked", "not opted in", "not running",
                                     "not reachable"};

const char* words_for(JobAnswer answer) { return kAnswerWords.at(static_cast<size_t>(answer)); }

Step<JobAnswer> ask_job_once(const Call& call, const api::HookRequest::Job& job, StateTable& log) {
  const std::string& key = call.request.idempotency_key();
  const auto is_this = [&, id = printable(job.id())](const StateTable::Row& row) {
    return row[kAskedKey] == key && row[kAskedSource] == job.source() && row[kAskedJob] == id;
  };
  if (const auto row = std::find_if(log.rows.begin(), log.rows.end(), is_this);
      row != log.rows.end()) {
    return (*row)[kAskedAnswer] == words_for(JobAnswer::kAsked) ? JobAnswer::kAsked
                                                                : JobAnswer::kPerhapsAsked;
  }
  const RecordAnswer record = [&](std::optional<JobAnswer> answer) {
    std::erase_if(log.rows, is_this);
    if (answer)
      log.rows.push_back({StateTable::stamp(), key, job.source(), job.id(), words_for(*answer)});
    return log.save();
  };
  Step<JobAnswer> answer = JobAnswer::kUnreachable;
  if (job.source() == "slurm") answer = signal_slurm_job(call, job.id(), record);
  if (job.source() == "kubernetes") answer = annotate_kubernetes_job(call, job.id());
  if (answer == JobAnswer::kAsked) FABRICSCOPE_STEP(record(*answer));
  return answer;
}

Outcome ask_jobs(const Call& call) {
  auto log = StateTable::load_recent(call.folder / "jobs", kAskedAnswer + 1);
  FABRICSCOPE_STEP(log);
  std::map<JobAnswer, std::vector<std::string>> answers;
  std::vector<std::string> failures;
  std::set<std::pair<std::string, std::string>> seen;
  bool must_retry = false;
  for (const api::HookRequest::Job& job : call.request.jobs()) {
    if (!seen.emplace(job.source(), job.id()).second) continue;
    if (const auto answer = ask_job_once(call, job, *log)) {
      answers[*answer].push_back(job.id());
    } else {
      must_retry |= answer.error().kind == Setback::Kind::kUnsure;
      failures.push_back(fmt::format("{} ({})", job.id(), answer.error().message));
    }
  }
  const bool reached_any =
      answers.contains(JobAnswer::kAsked) || answers.contains(JobAnswer::kPerhapsAsked);
  std::string text =
      answers.contains(JobAnswer::kAsked) ? list_of(answers[JobAnswer::kAsked]) : "no job";
  text += " to checkpoint";
  for (const auto& [answer, ids] : answers) {
    if (answer != JobAnswer::kAsked)
      text += fmt::format("; {}: {}", words_for(answer), list_of(ids));
  }
  if (!failures.empty()) text += "; failed: " + list_of(failures, 2);
  if (must_retry) return unsure("asked {}", text);
  if (!failures.empty() && !reached_any) return hindered("asked {}", text);
  return "Asked " + text;
}

Outcome leave_jobs(const Call& /*call*/) { return "A request to checkpoint has nothing to undo"; }

}  // namespace

Hook checkpoint_hook() {
  return {"checkpoint",
          "Ask the affected jobs to checkpoint, in Slurm or Kubernetes",
          {{"signal",
            "NAME",
            "Send Slurm jobs this signal",
            "USR1",
            {"USR1", "USR2", "HUP", "INT", "QUIT", "TERM", "ALRM", "URG", "XCPU", "WINCH"}},
           {"to",
            "PART",
            "Signal this part of a Slurm job whose comment names none",
            "steps",
            {"steps", "batch", "full"}},
           {"all-jobs", "", "Signal Slurm jobs that have not opted in, which may kill them"},
           {"labels", "KEY,...", "The collector's jobs.kubernetes.labels, if it has any"},
           tool_flag("squeue"),
           tool_flag("scancel"),
           tool_flag("kubectl")},
          ask_jobs,
          leave_jobs};
}

}  // namespace fabricscope::hooks
