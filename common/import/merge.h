#pragma once

#include <span>

#include "common/import/importer.h"
#include "common/import/ledger.h"

namespace fabricscope::import {

// Devices and cables come out in the order in which they are first listed.
Result<Imported> merge(std::span<const Source> sources, const ImportOptions& options);

}  // namespace fabricscope::import
