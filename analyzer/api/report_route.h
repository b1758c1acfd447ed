#pragma once

#include "analyzer/api/routes.h"

namespace fabricscope::analyzer {

http::Response show_report(const Sources& sources, const http::Request& request);

}  // namespace fabricscope::analyzer
