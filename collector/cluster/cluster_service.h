#pragma once

#include "collector/service.h"

namespace fabricscope::collector {

// One of several collectors that share a ClickHouse database. It needs no ClickHouse to start.
std::unique_ptr<Service> make_cluster_service(asio::io_context& io, const Config& config,
                                              const Credentials& credentials, Topology topology);

}  // namespace fabricscope::collector
