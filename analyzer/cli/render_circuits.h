#pragma once

#include <string>

#include "proto/circuits.pb.h"

namespace fabricscope::cli {

std::string render_circuit_plan(const api::CircuitPlan& plan);

}  // namespace fabricscope::cli
