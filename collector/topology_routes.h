#pragma once

#include "collector/store/store.h"
#include "common/http/server.h"

namespace fabricscope::collector {

// GET /v1/topologies, and GET /v1/topology?version=. The store must outlive the server.
void add_topology_routes(http::Server& server, Store& store);

}  // namespace fabricscope::collector
