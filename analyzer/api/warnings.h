#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// Adds what limits the diagnosis to a status that is otherwise complete. Each cause is one warning,
// however many hosts share it.
void add_warnings(const Evidence& evidence, api::Status& status);

}  // namespace fabricscope::analyzer
