#pragma once

#include "analyzer/live_jobs/live_job.h"
#include "proto/jobs.pb.h"

namespace fabricscope::analyzer {

// What the API says of a job at `now`, without its incidents.
api::JobView view_of(const LiveJob& job, const api::JobNetwork& network, Time now);

// Leaves who the job is and where it ran, and says for the rest only why nothing is known.
void forget_diagnosis(api::JobView& view, const std::string& why);

}  // namespace fabricscope::analyzer
