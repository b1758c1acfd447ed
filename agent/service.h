#pragma once

#include "agent/config.h"
#include "common/daemon/daemon.h"

namespace fabricscope::agent {

// The agent's dealings with the world: the collector, the disk and the host's interfaces.
Result<std::unique_ptr<Service>> make_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials);

}  // namespace fabricscope::agent
