#pragma once

#include <string>

#include "common/base/time.h"
#include "proto/planes.pb.h"

namespace fabricscope::cli {

std::string render_planes(const api::Planes& view);
std::string render_denylist(const api::Denylist& list, Time now);

}  // namespace fabricscope::cli
