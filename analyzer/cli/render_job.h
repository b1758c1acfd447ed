#pragma once

#include <string>

#include "common/base/time.h"
#include "proto/jobs.pb.h"

namespace fabricscope::cli {

std::string render_job(const api::JobDiagnosis& diagnosis);
std::string render_job_view(const api::JobView& view, Time now);
std::string render_jobs(const api::Jobs& jobs, Time now);

}  // namespace fabricscope::cli
