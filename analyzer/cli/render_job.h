#pragma once

#include <string>

#include "proto/jobs.pb.h"

namespace fabricscope::cli {

std::string render_job(const api::JobDiagnosis& diagnosis);

}  // namespace fabricscope::cli
