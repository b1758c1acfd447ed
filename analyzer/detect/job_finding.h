#pragma once

#include "analyzer/detect/detector.h"
#include "analyzer/live_jobs/live_job.h"
#include "proto/jobs.pb.h"

namespace fabricscope::analyzer {

// What a job's own signals show, as a finding whose subject is `aspect` and the job's id. It
// suspects the culprits' hosts, or the job itself if there are none.
Finding job_finding(const LiveJob& job, const jobs::JobFinding& shown,
                    const api::JobNetwork& network, std::string_view aspect, const char* kind,
                    const char* severity);

// The job of an incident that came of `job_finding`. Null if it has ended.
const LiveJob* running_job_of(const Evidence& evidence, const stored::Tracked& tracked,
                              std::string_view aspect);

}  // namespace fabricscope::analyzer
