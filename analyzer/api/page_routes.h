#pragma once

#include "analyzer/api/routes.h"

namespace fabricscope::analyzer {

// The triage page's files, and the routes that are made for it.
void add_page_routes(http::Server& server, const Sources& sources,
                     std::function<api::Status()> status);

}  // namespace fabricscope::analyzer
