#pragma once

#include "common/base/result.h"
#include "proto/jobs.pb.h"

namespace fabricscope::agent {

// Says what is wrong with a step that a training loop has posted.
Result<> check_step(const api::Step& step);

}  // namespace fabricscope::agent
