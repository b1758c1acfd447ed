#pragma once

#include "analyzer/api/routes.h"
#include "common/daemon/metrics.h"

namespace fabricscope::analyzer {

// The routes of SRv6 fabrics, and of fabrics with optical circuits.
void add_plane_routes(http::Server& server, const Sources& sources);

void describe_plane_metrics(const Evidence& evidence, Scrape& scrape);

}  // namespace fabricscope::analyzer
