#pragma once

#include "common/base/time.h"
#include "proto/report.pb.h"

namespace fabricscope::analyzer {

// Young and Daly's first-order optimum, the square root of twice the cost times the job's mean time
// between failures. Hosts are taken to fail independently, at a steady rate.
api::CheckpointAdvice advise_on_checkpoints(uint32_t interruptions, double host_hours,
                                            uint32_t job_hosts, Duration checkpoint_cost);

}  // namespace fabricscope::analyzer
