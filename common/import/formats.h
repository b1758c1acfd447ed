#pragma once

#include <string>
#include <vector>

#include "common/import/survey.h"

namespace fabricscope::import {

std::vector<std::string> format_names();

// Reads the document in the named format or, given no name, in the first that recognizes it.
Result<Survey> read_survey(const Document& document, std::string_view format_name = "");

}  // namespace fabricscope::import
