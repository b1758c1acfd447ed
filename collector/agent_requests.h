#pragma once

#include "common/http/message.h"
#include "proto/agent.pb.h"
#include "proto/job_signals.pb.h"

// What a lone collector and each of several make of agents' requests. An error is the client's.
namespace fabricscope::collector {

Result<> read_batch(const http::Request& request, wire::ReportBatch& batch);
Result<> read_job_report(const http::Request& request, wire::JobReport& report);
// Whether the batch tells of trouble, or its agent says that such a report waits behind it.
bool is_urgent(const http::Request& request, const wire::ReportBatch& batch);

}  // namespace fabricscope::collector
