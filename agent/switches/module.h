#pragma once

#include <string_view>

#include "common/base/result.h"

namespace fabricscope::agent {

// The address of `symbol` in lib/fabricscope/FILE, beside this program's folder. The module stays
// loaded.
Result<void*> load_module(std::string_view file, const char* symbol);

}  // namespace fabricscope::agent
