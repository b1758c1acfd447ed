#pragma once

#include <string>

#include "common/base/time.h"
#include "proto/balance.pb.h"

namespace fabricscope::cli {

std::string render_balance(const api::Balance& balance, Time now);

}  // namespace fabricscope::cli
