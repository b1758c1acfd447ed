#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// Which links the probes of the window have crossed, why the others have not been crossed, and
// which cannot be told apart. `details` is indexed by link id.
api::Coverage describe_coverage(const Evidence& evidence);

}  // namespace fabricscope::analyzer
