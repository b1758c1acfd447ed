#pragma once

#include "analyzer/api/routes.h"

namespace fabricscope::analyzer {

// GET /v1/history
http::Response show_history(const Sources& sources, const http::Request& request);

// GET /v1/incidents/ID/evidence. `rest` follows /v1/incidents/; nothing if it asks for another
// thing.
std::optional<http::Response> show_kept_evidence(const Sources& sources,
                                                 const http::Request& request,
                                                 std::string_view rest);

}  // namespace fabricscope::analyzer
