// What `plan circuits` and `plan rings` read, through to their plans.

#include <cmath>

#include "analyzer/circuits/circuit_plan.h"
#include "analyzer/circuits/demand_file.h"
#include "analyzer/rings/ring_plan.h"
#include "tests/fuzz/targets.h"

namespace fabricscope::fuzz {
namespace {

void try_circuits(const std::vector<std::string_view>& files, Reached& reached) {
  // Larger ones are only slower.
  constexpr uint32_t kMostUplinksPlanned = 256;
  const auto demand = circuits::read_demand(std::string(files.front()), "demand");
  if (!accepted(demand, "demand", reached) ||
      demand->shape.leaves() * demand->shape.uplinks() > kMostUplinksPlanned)
    return;
  const auto today = circuits::read_wiring(std::string(files.back()), "today", demand->shape);
  const auto earlier = circuits::read_steering(std::string(files.back()), "today", demand->shape);
  const api::CircuitPlan plan = circuits::plan_circuits(
      *demand, accepted(today, "circuits", reached) ? std::optional(*today) : std::nullopt,
      earlier.value_or(circuits::Steering()));
  int64_t unassigned = 0;
  for (const circuits::LeafDemand& it : demand->pairs) unassigned += it.links;
  for (const auto& it : plan.assignments()) unassigned -= it.links();
  require(unassigned == 0, "every link of demand has a spine");
  require(plan.worst_load() - plan.lower_bound() <= 1, "a plan is within 1 of the least load");
  require(plan.contended() == 0 || demand->shape.links % 2 != 0,
          "an even number of links leaves no contention");
}

void try_rings(std::string_view text, Reached& reached) {
  auto layout = rings::read_layout(text);
  if (!accepted(layout, "layout", reached)) return;
  const auto model = rings::NodeModel::make(std::move(*layout), {});
  if (!accepted(model, "rates", reached)) return;
  const std::vector<rings::RingHost> hosts = {{"a", &*model}, {"b", &*model}};
  const api::RingPlan plan = rings::plan_rings(hosts);
  require_sendable(plan);
  require(
      std::isfinite(plan.gain()) && plan.planned().bus_gb_per_s() >= plan.unsplit().bus_gb_per_s(),
      "a split is never slower than none");
}

}  // namespace

Reached fuzz_plans(std::string_view input) {
  Reached reached;
  if (const auto files = files_in(input); !files.empty()) try_circuits(files, reached);
  try_rings(input, reached);
  return reached;
}

}  // namespace fabricscope::fuzz
