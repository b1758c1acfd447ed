#pragma once

#include <span>

#include "common/import/survey.h"

namespace fabricscope::import {

// The formats that network tools write or read, each in one file of this folder.
std::span<const Format> tool_formats();

Format ibnetdiscover_format();

}  // namespace fabricscope::import
