#pragma once

#include "collector/config.h"
#include "collector/topology_watch.h"
#include "common/daemon/daemon.h"
#include "common/fabric/topology.h"

namespace fabricscope::collector {

// The collector's dealings with the world: its routes, its clock and its store.
Result<std::unique_ptr<Service>> make_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials, Topology topology,
                                              TopologyWatch watch);

}  // namespace fabricscope::collector
