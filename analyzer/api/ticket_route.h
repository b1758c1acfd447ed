#pragma once

#include "analyzer/api/routes.h"

namespace fabricscope::analyzer {

// `rest` is what follows /v1/incidents/. Nothing unless that is ID/ticket.
std::optional<http::Response> show_ticket(const Sources& sources, const http::Request& request,
                                          std::string_view rest);

}  // namespace fabricscope::analyzer
