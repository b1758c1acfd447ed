#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/jobs/examiner.h"
#include "common/base/time.h"
#include "common/jobs/nccl_log.h"
#include "proto/job_signals.pb.h"

namespace fabricscope::analyzer {

// A job, and what its own signals show, as of the last tick. It holds names and no ids, so it
// outlasts a change of topology. Hosts are spelt as `Topology::host_name` has them.
struct LiveJob {
  struct Error {
    Time at;
    jobs::CompletionError error;
    std::string peer_host;  // empty if its logs do not tell
  };

  const std::string& id() const { return declared.id(); }
  bool has_ended() const { return declared.ended_us() != 0; }
  // What its signals show at their gravest.
  jobs::Verdict verdict() const {
    return findings.empty() ? jobs::Verdict::kInconclusive : findings.front().verdict;
  }

  wire::Job declared;
  std::vector<std::string> hosts;                                   // in order
  std::map<std::string, std::vector<wire::QueuePair>> queue_pairs;  // by host
  uint64_t changes = 0;  // of those two and of its flows. No two jobs or states share a value

  std::vector<Error> errors;  // the first of each connection, oldest first
  // The gravest first; none for a job that gives no signal.
  std::vector<jobs::JobFinding> findings;
  // The hosts of the groups whose transfers are slow, in order, and since when they have been.
  std::vector<std::string> slow_hosts;
  Time slow_since;
  // Its transfers are timed on every rank, and are as fast as they have been.
  bool transfers_as_usual = false;

  // The two of `findings` that its timings give, and since when the first has shown its trouble.
  std::optional<jobs::JobFinding> pace;
  std::optional<jobs::JobFinding> hang;
  Time trouble_since;
  bool hang_is_certain = false;  // it has culprits, and they cannot just be writing a checkpoint
  // By group, type and size: what transfers take now, and what those that are slow used to take.
  std::map<std::string, double> transfers_s;
  std::map<std::string, double> usual_transfers_s;
  Time progress_at;  // when it last completed an operation; 0 if it has not been seen to
  // Its processes have finished, or mostly exited, or are all stopped, so silence is no hang.
  bool at_rest = false;
};

}  // namespace fabricscope::analyzer
