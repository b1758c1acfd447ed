#pragma once

#include <string>

#include "proto/port_plan.pb.h"

namespace fabricscope::cli {

std::string render_port_plan(const api::PortPlan& plan);

}  // namespace fabricscope::cli
