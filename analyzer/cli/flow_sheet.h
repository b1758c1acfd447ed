#pragma once

#include "common/import/survey.h"
#include "proto/port_plan.pb.h"

namespace fabricscope::cli {

// Adds the rows of a CSV table with the columns src and dst, and perhaps bytes, queue_pairs and
// source_port.
Result<> read_flow_sheet(const import::Document& document, api::PortPlanRequest& request);

}  // namespace fabricscope::cli
