#include "analyzer/circuits/circuit_plan.h"
#include "analyzer/circuits/demand_file.h"
#include "analyzer/circuits/pods.h"
#include "analyzer/cli/ask.h"
#include "analyzer/cli/render_circuits.h"
#include "analyzer/cli/topology_source.h"
#include "common/daemon/settings.h"
#include "common/http/message.h"
#include "common/import/document.h"

namespace fabricscope::cli {
namespace {

Result<api::CircuitPlan> plan_circuits_of_fabric(const circuits::Demand& demand,
                                                 const Topology& topology) {
  const auto pods = circuits::Pods::of(topology);
  if (!pods) return fail("--topology: {}", pods.error().message);
  if (const circuits::PodShape& it = pods->shape(); it != demand.shape) {
    return fail(
        "the demand is for another fabric: the topology has pods {}, leaves_per_pod {}, "
        "spines_per_pod {} and links_per_leaf_spine {}",
        it.pods, it.leaves_per_pod, it.spines, it.links);
  }
  api::CircuitPlan plan = circuits::plan_circuits(demand, pods->wiring());
  pods->add_names(plan);
  return plan;
}

Result<api::CircuitPlan> plan_circuits_from_files(const CircuitArguments& arguments,
                                                  const Topology* topology) {
  const auto document = import::load_document(arguments.demand);
  FABRICSCOPE_TRY(document);
  const auto demand = circuits::read_demand(document->text, document->name);
  FABRICSCOPE_TRY(demand);
  if (topology != nullptr) return plan_circuits_of_fabric(*demand, *topology);
  if (arguments.today.empty()) return circuits::plan_circuits(*demand, std::nullopt);
  const auto earlier = import::load_document(arguments.today);
  FABRICSCOPE_TRY(earlier);
  auto today = circuits::read_wiring(earlier->text, earlier->name, demand->shape);
  FABRICSCOPE_TRY(today);
  const auto steering = circuits::read_steering(earlier->text, earlier->name, demand->shape);
  FABRICSCOPE_TRY(steering);
  return circuits::plan_circuits(*demand, std::move(*today), *steering);
}

}  // namespace

int run_plan_circuits(const Arguments& arguments) {
  if (arguments.circuits.of_jobs) {
    api::CircuitPlan reply;
    return ask(arguments, "/v1/plan/circuits", reply, [&] { return render_circuit_plan(reply); });
  }
  if (arguments.circuits.demand.empty()) {
    return complain(kExitBadInput,
                    "DEMAND or --jobs is required; see `fabricscope plan circuits --help`");
  }
  Topology topology;
  const bool has_topology = !arguments.topology.empty();
  if (const int status =
          has_topology ? load_topology_from(arguments, {arguments.topology}, topology) : 0;
      status != 0)
    return status;
  const auto plan =
      plan_circuits_from_files(arguments.circuits, has_topology ? &topology : nullptr);
  if (!plan) return complain(kExitBadInput, plan.error().message);
  return print_answer(arguments.json ? http::to_json(*plan) : render_circuit_plan(*plan));
}

}  // namespace fabricscope::cli
