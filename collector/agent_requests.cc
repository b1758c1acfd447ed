#include "collector/agent_requests.h"

#include "collector/collector.h"
#include "collector/overload.h"

namespace fabricscope::collector {

Result<> read_batch(const http::Request& request, wire::ReportBatch& batch) {
  FABRICSCOPE_TRY(http::decode(request.content_type, request.body, batch));
  if (const auto problem = batch_problem(batch)) return fail("{}", *problem);
  return {};
}

Result<> read_job_report(const http::Request& request, wire::JobReport& report) {
  FABRICSCOPE_TRY(http::decode(request.content_type, request.body, report));
  if (const auto problem = job_report_problem(report))
    return fail("the job report is malformed: {}", *problem);
  return {};
}

bool is_urgent(const http::Request& request, const wire::ReportBatch& batch) {
  return request.parameter("trouble") == "1" || has_trouble(batch);
}

}  // namespace fabricscope::collector
