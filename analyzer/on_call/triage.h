#pragma once

#include <span>

#include "analyzer/on_call/watch_log.h"
#include "proto/jobs.pb.h"
#include "proto/triage.pb.h"

namespace fabricscope::analyzer {

struct TriageCase {
  std::vector<std::string> hosts;
  Interval period;
  // For a job: what was concluded of it from the start of the period on, oldest first.
  std::vector<api::JobView> job;
  // Those that were seen in the period, anywhere.
  std::vector<api::Incident> incidents;
  // There were more of those, or of the job's entries, than could be read.
  bool is_cut_short = false;
};

// Whether it was the network. It is cleared only if the whole period was watched, the hosts were
// probed, their NICs' counters were quiet and no fault lay where their traffic may go.
Result<api::Triage> triage(const Engine& engine, WatchLog& watch_log, const TriageCase& asked);

}  // namespace fabricscope::analyzer
