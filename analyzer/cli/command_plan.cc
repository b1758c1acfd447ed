#include <fmt/format.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/flow_sheet.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/remote.h"
#include "analyzer/cli/render_plan.h"
#include "common/base/text.h"
#include "common/daemon/settings.h"
#include "common/formats/host_list.h"
#include "common/import/document.h"

namespace fabricscope::cli {
namespace {

Result<api::PortPlanRequest> port_plan_request(const Arguments& arguments) {
  const PlanArguments& plan = arguments.plan;
  api::PortPlanRequest request;
  request.set_seconds(plan.seconds);
  if (!plan.flows.empty()) {
    const auto document = import::load_document(plan.flows);
    FABRICSCOPE_TRY(document);
    FABRICSCOPE_TRY(read_flow_sheet(*document, request));
  } else if (!plan.job.empty()) {
    request.set_job(printable(plan.job));
  } else if (arguments.hosts.empty()) {
    return fail("HOST, --flows or --job is required; see `fabricscope plan ports --help`");
  } else {
    const auto hosts = expand_host_list(fmt::format("{}", fmt::join(arguments.hosts, " ")));
    FABRICSCOPE_TRY(hosts);
    for (const std::string& it : *hosts) request.add_hosts(printable(it));
    for (const std::string& it : plan.nics) request.add_nics(printable(it));
    request.set_collective(plan.collective);
    request.set_bytes(plan.bytes);
    request.set_queue_pairs(plan.queue_pairs);
  }
  return request;
}

}  // namespace

int run_plan_ports(const Arguments& arguments) {
  const auto request = port_plan_request(arguments);
  if (!request) return complain(kExitBadInput, request.error().message);
  tell_progress(fmt::format("Tracing source ports, for {} s at most...", request->seconds()));
  const Remote remote = analyzer_of(arguments);
  api::PortPlan plan;
  if (const int status = remote.post("/v1/plan/ports", *request, plan, request->seconds() * 1s);
      status != 0)
    return status;
  return print_answer(arguments.json ? http::to_json(plan) : render_port_plan(plan));
}

}  // namespace fabricscope::cli
