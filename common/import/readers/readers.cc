#include "common/import/readers/readers.h"

#include <array>

namespace fabricscope::import {

std::span<const Format> tool_formats() {
  static const std::array formats = {ibnetdiscover_format()};
  return formats;
}

}  // namespace fabricscope::import
