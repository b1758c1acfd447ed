#pragma once

#include "analyzer/jobs/examiner.h"
#include "analyzer/jobs/logs/logged_job.h"

namespace fabricscope::jobs {

// All that a job's NCCL log shows. The caller states the coverage.
JobFinding explain_logged_job(const LoggedJob& job);

}  // namespace fabricscope::jobs
