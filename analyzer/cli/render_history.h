#pragma once

#include <string>

#include "common/base/time.h"
#include "proto/history.pb.h"

namespace fabricscope::cli {

std::string render_component_history(const api::History& history, Time now);
std::string render_kept_evidence(const api::KeptEvidence& kept);
// As `fabricscope analyze` reads them.
std::string evidence_lines(const api::KeptEvidence& kept);

}  // namespace fabricscope::cli
