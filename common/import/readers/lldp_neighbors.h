#pragma once

#include <string>

#include "common/import/readers/lldp_dump.h"

namespace fabricscope::import {

// Where the dump does not name the local device, `file_name` does.
Result<Survey> survey_of_lldp(const LldpDump& dump, const std::string& file_name);

}  // namespace fabricscope::import
