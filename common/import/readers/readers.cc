#include "common/import/readers/readers.h"

#include <array>

namespace fabricscope::import {

std::span<const Format> tool_formats() {
  static const std::array formats = {
      lldp_json_format(),     sonic_format(),     slurm_format(),       graphviz_format(),
      ibnetdiscover_format(), lldp_text_format(), containerlab_format()};
  return formats;
}

}  // namespace fabricscope::import
