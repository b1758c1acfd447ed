#include <algorithm>

#include "common/base/text.h"
#include "deploy/hooks/checkpoint.h"
#include "deploy/hooks/names.h"
#include "deploy/hooks/tool.h"

namespace fabricscope::hooks {
namespace {

constexpr std::string_view kOptIn = "fabricscope:checkpoint";

// "12", or "12_3" for a task of an array.
bool is_slurm_job_id(const std::string& id) {
  const std::vector<std::string> numbers = split_at(id, "_");
  return numbers.size() <= 2 && std::all_of(numbers.begin(), numbers.end(), [](const auto& it) {
           return parse_number<uint32_t>(it).has_value();
         });
}

// The comment of a running job, or of its first component. Each job is asked for alone, since a
// comment may hold what looks like the row of another.
Step<std::optional<std::string>> comment_if_running(const Call& call, const std::string& id) {
  const auto output = run_tool(
      call, "squeue", {"--all", "--local", "--noheader", "--jobs=" + id, "--format=%i %T %k"});
  if (!output && has_any_of(output.error().message, {"Invalid job id"})) return std::nullopt;
  FABRICSCOPE_STEP(output);
  for (const std::string& line : split_at(*output, "\n")) {
    for (const std::string& start : {id + " RUNNING ", id + "+0 RUNNING "}) {
      if (line.starts_with(start)) return line.substr(start.size());
    }
  }
  return std::nullopt;
}

// Nothing if the job has not opted in.
std::optional<std::string> part_to_signal(const Call& call, std::string comment) {
  std::replace_if(
      comment.begin(), comment.end(), [](char c) { return c == ',' || c == ';'; }, ' ');
  const std::string& usual = call.flags.at("to");
  for (const std::string& word : split_at(comment, " ")) {
    if (word == kOptIn) return usual;
    for (const char* part : {"steps", "batch", "full"}) {
      if (word == fmt::format("{}={}", kOptIn, part)) return part;
    }
  }
  return call.flags.contains("all-jobs") ? std::optional(usual) : std::nullopt;
}

}  // namespace

Step<JobAnswer> signal_slurm_job(const Call& call, const std::string& id,
                                 const RecordAnswer& record) {
  if (!is_slurm_job_id(id)) return refused("it is not the id of a Slurm job");
  const auto comment = comment_if_running(call, id);
  FABRICSCOPE_STEP(comment);
  if (!*comment) return JobAnswer::kNotRunning;
  const auto part = part_to_signal(call, **comment);
  if (!part) return JobAnswer::kNotOptedIn;
  std::vector<std::string> words = {"--signal=" + call.flags.at("signal"), id};
  if (*part != "steps") words.insert(words.begin(), "--" + *part);

  // A second signal could interrupt the checkpoint, so in doubt a job gets none.
  if (call.time_left() < 500ms) return unsure("there was no time left; raise --timeout");
  FABRICSCOPE_STEP(record(JobAnswer::kPerhapsAsked));
  const auto sent = run_tool(call, "scancel", words);
  if (sent) return JobAnswer::kAsked;
  const Setback& setback = sent.error();
  if (setback.kind == Setback::Kind::kUnsure && !has_any_of(setback.message, {"connect failure"}))
    return JobAnswer::kPerhapsAsked;
  FABRICSCOPE_STEP(record(std::nullopt));
  if (has_any_of(setback.message, {"Invalid job id", "already completing"}))
    return JobAnswer::kNotRunning;
  return tl::unexpected(setback);
}

}  // namespace fabricscope::hooks
