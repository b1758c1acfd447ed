#pragma once

#include <functional>

#include "common/base/result.h"
#include "common/http/async.h"

namespace fabricscope::agent {

// Calls `on_change` on the loop whenever an interface or an address of this host comes or goes.
Result<> watch_links(asio::io_context& io, std::function<void()> on_change);

}  // namespace fabricscope::agent
