#pragma once

#include "common/import/survey.h"

namespace fabricscope::import {

// CSV with a cable to a row, as people keep it in a spreadsheet.
Format cable_sheet_format();

}  // namespace fabricscope::import
