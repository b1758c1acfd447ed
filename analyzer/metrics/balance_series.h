#pragma once

#include "analyzer/metrics/gauges.h"
#include "proto/balance.pb.h"

namespace fabricscope::analyzer {

// What `fabricscope balance` says of the whole fabric.
Gauges balance_series(const api::Balance& balance);

}  // namespace fabricscope::analyzer
