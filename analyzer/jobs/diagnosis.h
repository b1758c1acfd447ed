#pragma once

#include "analyzer/jobs/examiners.h"
#include "proto/jobs.pb.h"

namespace fabricscope::jobs {

// Gives the files that these paths are or hold to the examiners, and makes one answer of their
// findings. Fails only if one of the paths cannot be read.
Result<api::JobDiagnosis> diagnose_files(
    const std::vector<std::string>& paths,
    std::vector<std::unique_ptr<Examiner>> examiners = make_examiners());

}  // namespace fabricscope::jobs
