// The port planner beside random ECMP and PathPlanner's greedy rule, its speed, and the traces that
// it takes to find a port. Fails if a plan's busiest link is busier than a rival's.
// Usage: ports_bench [FIRST_SEED [TRIALS]]

#include <algorithm>
#include <ctime>

#include <fmt/core.h>

#include "common/base/text.h"
#include "tests/plan/hashed_fabric.h"
#include "tests/plan/rivals.h"
#include "tests/sim/fabrics.h"

namespace fabricscope::testing {
namespace {

using sim::Shape;

enum class Load : uint8_t {
  kRing,
  kFourPairs,
  kPermutation,
  kUnequal,
  kFailed,
  kOthers,
  kFewPorts,
  kManySizes
};

constexpr std::array kLoadNames = {"ring",
                                   "ring, 4 queue pairs",
                                   "permutation",
                                   "permutation, unequal sizes",
                                   "permutation, 2% of cables down",
                                   "permutation, other jobs",
                                   "permutation, 8 ports a flow",
                                   "three permutations, unequal sizes"};

struct Trial {
  JobFlows flows;
  FabricConditions conditions;
};

Trial make_trial(const Routes& routes, Load load, sim::Dice& dice) {
  if (load == Load::kRing) return {shuffled_ring_flows(routes, dice)};
  if (load == Load::kFourPairs) return {shuffled_ring_flows(routes, dice, 4)};
  const Topology& topology = routes.topology();
  Trial trial{permutation_flows(topology, dice)};
  for (int more = 0; load == Load::kManySizes && more < 2; ++more) {
    const JobFlows flows = permutation_flows(topology, dice);
    trial.flows.insert(trial.flows.end(), flows.begin(), flows.end());
  }
  for (auto link = static_cast<uint32_t>(2 * topology.nics().size()); link < topology.link_count();
       link += 2) {
    if (load == Load::kFailed && dice.chance(0.02)) {
      trial.conditions.down.insert(trial.conditions.down.end(), {LinkId{link}, LinkId{link + 1}});
    }
    if (load == Load::kOthers && dice.chance(0.2)) {
      trial.conditions.other_bytes[LinkId{link + dice.below(2)}] = uint64_t{1} << 29;
    }
  }
  for (JobFlow& flow : trial.flows) {
    if (load == Load::kUnequal || load == Load::kManySizes) {
      flow.bytes = flow.bytes / 8 * (1 + dice.below(8));
    }
    if (load != Load::kFewPorts) continue;
    const FlowPaths all = every_path(routes, flow.from, flow.to);
    for (int port = 0; port < 8; ++port) flow.candidates.push_back(dice.any_of(all));
  }
  return trial;
}

bool compare(const sim::Fabric& fabric, Load load, uint64_t seed, uint32_t trials) {
  const Topology topology = sim::build(fabric);
  const Routes routes(topology);
  std::array<double, 3> total_ms{};
  uint32_t optimal = 0;
  uint32_t later = 0;
  bool is_lightest = true;
  for (uint32_t at = 0; at < trials; ++at) {
    sim::Dice dice(seed + at);
    const auto [flows, conditions] = make_trial(routes, load, dice);
    const PathAssignment plan = assign_paths(routes, flows, conditions).value();
    const std::array paths = {ecmp_paths(routes, flows, dice, conditions),
                              greedy_paths(routes, flows, conditions), plan.paths};
    std::array<double, 3> seconds{};
    for (size_t method = 0; method < paths.size(); ++method) {
      seconds[method] = finish_seconds(topology, flows, paths[method], conditions);
      total_ms[method] += 1e3 * seconds[method];
      is_lightest &= !is_lighter(busiest_seconds(topology, flows, paths[method], conditions),
                                 plan.after.peak_seconds);
    }
    optimal += plan.is_proven_optimal() ? 1 : 0;
    later += is_lighter(std::min(seconds[0], seconds[1]), seconds[2]) ? 1 : 0;
  }
  fmt::print("| {} | {} | {:.1f} | {:.1f} | {:.1f} | {:.0f}% | {} | {} |\n", name_of(fabric.shape),
             kLoadNames.at(index(load)), total_ms[0] / trials, total_ms[1] / trials,
             total_ms[2] / trials, 100 * (1 - total_ms[2] / total_ms[0]), optimal, later);
  return is_lightest;
}

void time_plan(const sim::Fabric& fabric, Load load, uint64_t seed) {
  const Topology topology = sim::build(fabric);
  sim::Dice dice(seed);
  const auto [flows, conditions] = make_trial(Routes(topology), load, dice);
  const std::clock_t start = std::clock();
  const PathAssignment plan = assign_paths(Routes(topology), flows, conditions).value();
  fmt::print("| {} | {} | {} | {:.2f} | {:.1f} | {:.1f} | {:.1f} |\n", name_of(fabric.shape),
             kLoadNames.at(index(load)), format_count(flows.size()),
             static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC,
             1e3 * plan.before.peak_seconds, 1e3 * plan.after.peak_seconds,
             1e3 * plan.bound_seconds);
}

// One job after another sends a permutation, and what is learned of the switches is kept.
void count_traces(Shape shape, uint32_t group, PortHash hash, uint64_t seed) {
  constexpr std::array kHashNames = {"CRC", "XOR", "non-linear"};
  constexpr size_t kPermutations = 4;
  const Topology topology =
      sim::build({.shape = shape,
                  .nics = 4 * group * group / (shape == Shape::kTwoTier ? 2 : 1),
                  .nics_per_host = 1,
                  .radix = 2 * group});
  const Routes routes(topology);
  const SourcePorts ports = SourcePorts::roce();
  HashedFabric fabric{.routes = routes, .hash = hash, .seed = seed};
  SwitchHashes hashes;
  sim::Dice dice(seed);
  std::array<double, kPermutations> traces{};
  size_t found = 0;
  for (double& mean : traces) {
    const JobFlows flows = permutation_flows(topology, dice);
    const FlowPaths paths = assign_paths(routes, flows).value().paths;
    for (size_t at = 0; at < flows.size(); ++at) {
      const PortId from = flows[at].from;
      const PortId to = flows[at].to;
      PortMap map = PortMap::make(routes, ports, hashes, from, to).value();
      if (!map.want(paths[at])) continue;
      fabric.serve(map, from, to);
      mean += map.traces() / static_cast<double>(flows.size());
      const std::vector<uint16_t> traced = map.ports_for(paths[at]);
      found += !traced.empty() && fabric.true_path(from, to, traced[0]) == paths[at] ? 1 : 0;
    }
  }
  fmt::print("| {} | {} | {} | {:.1f} | {:.1f} | {} of {} |\n", name_of(shape), group,
             kHashNames.at(index(hash)), traces.front(), traces.back(), found,
             kPermutations * topology.nics().size());
}

bool run_ports_bench(uint64_t seed, uint32_t trials) {
  bool passed = true;
  fmt::print(
      "| Fabric | Traffic | ECMP, ms | Greedy, ms | Plan, ms | Sooner than ECMP | At the "
      "bound, of {} | Later than a rival |\n|---|---|---|---|---|---|---|---|\n",
      trials);
  for (const Shape shape : {Shape::kTwoTier, Shape::kThreeTier}) {
    for (size_t load = 0; load < kLoadNames.size(); ++load) {
      passed &= compare({.shape = shape, .nics = 256}, static_cast<Load>(load), seed, trials);
    }
  }
  fmt::print(
      "\n| Fabric | Traffic | Flows | CPU, s | Peak before, ms | After | Bound |\n"
      "|---|---|---|---|---|---|---|\n");
  for (const Load load : {Load::kRing, Load::kPermutation, Load::kUnequal, Load::kFailed,
                          Load::kOthers, Load::kFewPorts}) {
    time_plan({.shape = Shape::kTwoTier, .nics = 16384}, load, seed);
  }
  time_plan({.shape = Shape::kTwoTier, .nics = 4096, .cables = 2}, Load::kFourPairs, seed);
  time_plan({.shape = Shape::kThreeTier, .nics = 16384}, Load::kPermutation, seed);
  time_plan({.shape = Shape::kThreeTier, .nics = 16384}, Load::kFailed, seed);
  fmt::print(
      "\n| Fabric | Group | Hash | Traces a flow, first job | Fourth job | Ports confirmed |\n"
      "|---|---|---|---|---|---|\n");
  for (const Shape shape : {Shape::kTwoTier, Shape::kThreeTier}) {
    for (const uint32_t group : {4, 6, 8}) {
      for (const PortHash hash : {PortHash::kCrc, PortHash::kXor, PortHash::kNonLinear}) {
        count_traces(shape, group, hash, seed);
      }
    }
  }
  return passed;
}

}  // namespace
}  // namespace fabricscope::testing

int main(int argc, char** argv) {
  using fabricscope::parse_number;
  const auto seed = parse_number<uint64_t>(argc > 1 ? argv[1] : "1");
  const auto trials = parse_number<uint32_t>(argc > 2 ? argv[2] : "10");
  if (!seed || !trials || *trials == 0) {
    std::fputs("usage: ports_bench [FIRST_SEED [TRIALS]]\n", stderr);
    return 2;
  }
  try {
    return fabricscope::testing::run_ports_bench(*seed, *trials) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
