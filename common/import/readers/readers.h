#pragma once

#include <span>

#include "common/import/survey.h"

namespace fabricscope::import {

// The formats that network tools write or read, each in one file of this folder.
std::span<const Format> tool_formats();

Format containerlab_format();
Format graphviz_format();
Format ibnetdiscover_format();
Format lldp_json_format();
Format lldp_text_format();
Format slurm_format();
Format sonic_format();

}  // namespace fabricscope::import
