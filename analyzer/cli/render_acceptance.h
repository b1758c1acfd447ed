#pragma once

#include <string>

#include "proto/acceptance.pb.h"

namespace fabricscope::cli {

// With `all`, every criterion of every cable; otherwise what keeps cables from passing.
std::string render_acceptance(const api::Acceptance& result, bool all);

// "1 failed, 19 passing, 4 untested (errors, load)"
std::string render_standing(const api::Acceptance& result);

}  // namespace fabricscope::cli
