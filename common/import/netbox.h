#pragma once

#include "common/import/survey.h"

namespace fabricscope::import {

// NetBox's cables: the CSV that it exports or imports, or the JSON of /api/dcim/cables/.
Format netbox_format();

}  // namespace fabricscope::import
