#pragma once

#include "analyzer/acceptance/seen_cables.h"
#include "analyzer/api/routes.h"

namespace fabricscope::analyzer {

http::Response show_cable_readings(const Sources& sources, const acceptance::SeenCables& seen,
                                   const http::Request& request);

}  // namespace fabricscope::analyzer
