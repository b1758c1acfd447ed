#pragma once

#include "analyzer/api/routes.h"

namespace fabricscope::analyzer {

void add_triage_routes(http::Server& server, const Sources& sources);

http::Response refuse_unknown_job(const Sources& sources, const std::string& id);

}  // namespace fabricscope::analyzer
