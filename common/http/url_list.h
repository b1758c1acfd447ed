#pragma once

#include <vector>

#include "common/http/url.h"

namespace fabricscope::http {

// One or more with commas between them, all with the same scheme.
Result<std::vector<Url>> parse_urls(std::string_view list);

}  // namespace fabricscope::http
