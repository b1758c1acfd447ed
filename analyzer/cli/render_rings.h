#pragma once

#include <string>

#include "proto/rings.pb.h"

namespace fabricscope::cli {

std::string render_ring_plan(const api::RingPlan& plan);

}  // namespace fabricscope::cli
