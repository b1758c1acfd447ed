#pragma once

#include "common/base/time.h"
#include "proto/triage.pb.h"

namespace fabricscope::cli {

// It fits one screen, and says what --json has beyond that.
std::string render_triage(const api::Triage& triage, Time now);

}  // namespace fabricscope::cli
