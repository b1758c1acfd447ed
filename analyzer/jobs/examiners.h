#pragma once

#include "analyzer/jobs/examiner.h"

namespace fabricscope::jobs {

// One of each. Where two come to the same verdict, the earlier speaks first.
std::vector<std::unique_ptr<Examiner>> make_examiners();

}  // namespace fabricscope::jobs
