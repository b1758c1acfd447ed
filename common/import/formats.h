#pragma once

#include <string>
#include <vector>

#include "common/import/survey.h"

namespace fabricscope::import {

std::vector<std::string> format_names();

// The named format or, given no name, the first that recognizes the document.
Result<Format> format_of(const Document& document, std::string_view format_name);

}  // namespace fabricscope::import
