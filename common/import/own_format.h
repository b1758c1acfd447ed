#pragma once

#include "common/import/survey.h"

namespace fabricscope::import {

// fabricscope's own topology, so that other files can be merged into one.
Format own_format();

}  // namespace fabricscope::import
