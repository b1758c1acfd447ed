#pragma once

#include "analyzer/job_paths/footprint.h"
#include "analyzer/job_paths/obstacles.h"
#include "proto/jobs.pb.h"

namespace fabricscope::analyzer {

// Whether it may be the fabric's doing. A flushed request or a local fault never is.
bool is_a_timeout(const LiveJob::Error& error);

// Sets a failed RDMA operation beside its path, and what probes and incidents show of that path.
api::JobErrorPath trace_error(const Evidence& evidence, const LiveJob& job,
                              const LiveJob::Error& error, const JobConnections& connections,
                              const TracedConnections& traced, std::span<const Obstacle> obstacles);

}  // namespace fabricscope::analyzer
