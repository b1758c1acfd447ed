#pragma once

#include <set>

#include "analyzer/jobs/examiner.h"
#include "common/jobs/ras_output.h"

namespace fabricscope::jobs {

struct RasOptions {
  // Counts that stand still for less are not frozen. It is twice the 5 s that a query may take.
  int64_t least_frozen_s = 10;
  // When more than this share of ranks is behind or lost, they are not the odd ones out.
  double most_blamed_share = 0.5;
  size_t most_evidence = 12;  // lines, to fit a screen
};

// All that RAS said of one job.
struct RasHistory {
  std::vector<RasSnapshot> snapshots;  // oldest first
  std::set<RasProcess> deaths;
  size_t events = 0;
  size_t damaged = 0;
};

JobFinding diagnose_ras(const RasHistory& history, const RasOptions& options = {});

}  // namespace fabricscope::jobs
