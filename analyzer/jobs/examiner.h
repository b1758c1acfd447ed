#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/jobs/job_file.h"

namespace fabricscope::jobs {

// From the least to tell to the most. Where findings differ, the later is the job's verdict.
enum class Verdict : uint8_t {
  kInconclusive,
  kHealthy,  // only where the evidence would have shown the trouble that it speaks of
  kWorkloadImbalance,
  kSlowNetwork,
  kStraggler,
  kHang,
  kFailed,
};

// A rank, a host, or both.
struct Culprit {
  std::optional<uint32_t> rank;  // in the whole job, never within one of its groups
  std::string host;              // empty where the files do not say
  std::string reason;            // a phrase: "never entered all_reduce 20537 of group 74"
};

// A collective among all the GPUs of some hosts, of a kind that a ring carries.
struct MeasuredRing {
  std::vector<std::string> hosts;
  uint32_t gpus = 0;
  double bus_gb_per_s = 0;  // 0 for a slow transfer of another kind
  bool is_slow = false;
};

// What one kind of evidence shows. Texts are whole sentences, and may quote the files.
struct JobFinding {
  Verdict verdict = Verdict::kInconclusive;
  std::string summary;
  std::string advice;
  std::vector<Culprit> culprits;  // likeliest first
  // The time taken over the time that it would have taken without the trouble.
  std::optional<double> slowdown;
  std::vector<std::string> evidence;
  // Worth fixing whatever the verdict, as a fall back to sockets is.
  std::vector<std::string> warnings;
  // What it rests on and what is missing: "Dumps of 15 of 16 ranks; none of rank 3."
  std::string coverage;
  // It is inconclusive, and yet shows enough that nothing else can call the job healthy.
  bool troubling = false;
  // For the hosts' layouts to be held against. Every slow transfer is among them.
  std::vector<MeasuredRing> rings;
};

// Reads the files of its formats one by one, keeps little of each, and draws its conclusions.
class Examiner {
 public:
  virtual ~Examiner() = default;

  // Every file is offered to every examiner, so one that is not its own must cost next to nothing.
  // Returns the file's format, such as "flight_recorder", or null if it is not its own. An error
  // means that it is, but is of no use; it reads "cause" or "line N: cause".
  virtual Result<const char*> add(const JobFile& file) = 0;
  // One for each job or kind of evidence that it has been given; none if it was given nothing.
  virtual std::vector<JobFinding> conclude() = 0;
};

std::unique_ptr<Examiner> make_flight_recorder_examiner();
std::unique_ptr<Examiner> make_ras_examiner();
std::unique_ptr<Examiner> make_inspector_examiner();
std::unique_ptr<Examiner> make_kineto_examiner();
std::unique_ptr<Examiner> make_operation_table_examiner();
std::unique_ptr<Examiner> make_nccl_log_examiner();
std::unique_ptr<Examiner> make_nccl_tests_examiner();

// The known hosts that stand in a file's name as whole words.
std::vector<std::string> hosts_in_name(std::string_view name, const std::set<std::string>& known);

// "ranks 0-7, 12 and 14", or "rank 3". Long lists are cut short.
std::string ranks_text(std::vector<uint32_t> ranks);

}  // namespace fabricscope::jobs
