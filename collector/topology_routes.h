#pragma once

#include "collector/discovery/discovery.h"
#include "collector/store/store.h"
#include "common/http/server.h"

namespace fabricscope::collector {

// GET /v1/topologies, and GET /v1/topology?version=. The store must outlive the server.
void add_topology_routes(http::Server& server, Store& store);

http::Response show_confirmed_cables(const Discovery& discovery, const http::Request& request);

}  // namespace fabricscope::collector
