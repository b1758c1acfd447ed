#pragma once

#include "analyzer/engine.h"
#include "analyzer/metrics/gauges.h"

namespace fabricscope::analyzer {

// What `fabricscope balance` says of the whole fabric.
Gauges balance_series(const Engine& engine);

}  // namespace fabricscope::analyzer
