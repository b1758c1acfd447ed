#pragma once

#include "analyzer/evidence/evidence.h"
#include "proto/api.pb.h"

namespace fabricscope::analyzer {

// Adds how many ports are counted, and how each switch and each troubled NIC is being read.
void add_counter_sources(const Evidence& evidence, api::Status& status);

}  // namespace fabricscope::analyzer
