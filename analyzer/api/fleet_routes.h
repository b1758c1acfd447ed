#pragma once

#include "common/http/client.h"
#include "common/http/server.h"

namespace fabricscope::analyzer {

// /v1/probes and /v1/agents are the collector's. They are passed on, so that an operator needs to
// know of one server only.
void add_fleet_routes(http::Server& server, asio::io_context& io, const http::Peer& collector);

}  // namespace fabricscope::analyzer
