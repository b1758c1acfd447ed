#include "tests/bench/hashing.h"

#include <algorithm>

#include <fmt/core.h>

#include "tests/sim/job_traffic.h"
#include "tests/sim/polarization.h"

namespace fabricscope::bench {
namespace {

constexpr Duration kHashingTrial = 3min;

// The first three have three tiers.
constexpr std::array<sim::Fabric, 5> kHashedFabrics = {{
    {.shape = sim::Shape::kThreeTier, .nics = 32, .nics_per_host = 2, .radix = 8},
    {.shape = sim::Shape::kThreeTier, .nics = 32, .cables = 2, .nics_per_host = 2, .radix = 8},
    {.shape = sim::Shape::kThreeTier, .nics = 72, .nics_per_host = 2, .radix = 12},
    {.shape = sim::Shape::kRailOptimized, .nics = 32, .cables = 2, .nics_per_host = 2, .radix = 16},
    {.shape = sim::Shape::kTwoTier, .nics = 32, .cables = 4, .nics_per_host = 2, .radix = 16},
}};

sim::Options hashing_trial(const sim::Fabric& fabric, sim::Dice& dice) {
  sim::Options options{.fabric = fabric, .seed = dice.next()};
  options.forwarding.hashing = dice.chance(0.5) ? sim::Hashing::kModulo : sim::Hashing::kResilient;
  return options;
}

// Weights of up to 8, up to three cables out of use, and a spine or a core drained.
void unbalance_honestly(sim::Simulation& simulation, sim::Dice& dice) {
  const Topology& topology = simulation.topology();
  std::vector<LinkId> trunks;
  for (uint32_t id = 0; id < topology.link_count(); id += 2) {
    if (!topology.is_nic(from_port(LinkId{id}))) trunks.push_back(LinkId{id});
  }
  simulation.reroute([&](sim::Routing& routing) {
    const uint32_t heaviest = dice.any_of(std::array{1U, 2U, 4U, 8U});
    for (const LinkId link : trunks) {
      for (const LinkId way : {link, opposite(link)}) {
        if (dice.chance(0.3)) routing.set_weight(way, static_cast<uint8_t>(heaviest));
      }
    }
    for (uint32_t left = dice.below(4); left > 0; --left) routing.withdraw(dice.any_of(trunks));
    if (!dice.chance(0.4)) return;
    for (const PortId port : topology.device(topology.to_device(dice.any_of(trunks))).ports)
      routing.withdraw(link_from(port));
  });
}

bool is_fair_fabric_accused(uint64_t seed, bool verbose) {
  sim::Dice dice(seed);
  sim::Simulation simulation(hashing_trial(dice.any_of(kHashedFabrics), dice));
  const Topology& topology = simulation.topology();
  // A CRC is fair where only one tier has it.
  std::set<std::string> leaves = sim::switches_of(topology);
  std::erase_if(leaves, [](const std::string& it) { return !it.starts_with("leaf"); });
  sim::set_hashes(simulation, leaves, {dice.chance(0.5), dice.next(), dice.chance(0.5)});
  const Duration before = dice.chance(0.5) ? 0s : 60s;
  simulation.run_for(before);
  unbalance_honestly(simulation, dice);
  simulation.run_for(kHashingTrial - before);
  const auto incidents = sim::polarizations(simulation);
  if (verbose && !incidents.empty())
    fmt::print("false, trial {}: {}. {} {}\n", seed, incidents[0].summary(),
               incidents[0].evidence(0).text(), incidents[0].evidence(1).text());
  return !incidents.empty();
}

struct PolarizedTrials {
  uint32_t found = 0;
  uint32_t exact = 0;
  uint32_t with_innocents = 0;
  Duration slowest{};

  void run(uint64_t seed, bool is_crc, bool verbose) {
    sim::Dice dice(seed);
    const size_t shape = dice.below(kHashedFabrics.size());
    sim::Simulation simulation(hashing_trial(kHashedFabrics[shape], dice));
    const Topology& topology = simulation.topology();
    const bool one_pod = kHashedFabrics[shape].shape == sim::Shape::kThreeTier && dice.chance(0.6);
    const std::set<std::string> alike =
        one_pod ? sim::pod_of(topology, DeviceId{simulation.device("leaf-0").id})
                : sim::switches_of(topology);
    const sim::HashFunction function{is_crc, dice.next(), dice.chance(0.5)};
    sim::set_hashes(simulation, alike, function, is_crc && dice.chance(0.5));
    const Duration took = simulation.run_until(
        [&] { return !sim::polarizations(simulation).empty(); }, kHashingTrial);
    const auto incidents = sim::polarizations(simulation);
    if (incidents.size() != 1) {
      if (verbose) {
        fmt::print("missed, trial {}: fabric {}, one pod {}, CRC {}, by ranges {}\n", seed, shape,
                   one_pod, is_crc, function.by_ranges);
      }
      return;
    }
    const std::set<std::string> named = sim::suspect_names(incidents[0]);
    ++found;
    exact += named == alike ? 1 : 0;
    with_innocents += std::includes(alike.begin(), alike.end(), named.begin(), named.end()) ? 0 : 1;
    slowest = std::max(slowest, took);
  }
};

}  // namespace

void run_hashing(uint32_t fabrics, uint64_t seed, bool verbose) {
  const uint32_t each = (fabrics + 7) / 8;
  for (const bool is_crc : {false, true}) {
    PolarizedTrials trials;
    for (uint32_t at = 0; at < each; ++at)
      trials.run(sim::mix(seed + (is_crc ? 1 : 2), at), is_crc, verbose);
    fmt::print("{}: found {} of {}, the slowest in {}; {} named every switch, {} an innocent one\n",
               is_crc ? "CRC" : "non-linear", trials.found, each, format_duration(trials.slowest),
               trials.exact, trials.with_innocents);
  }
  uint32_t accused = 0;
  for (uint32_t at = 0; at < fabrics; ++at)
    accused += is_fair_fabric_accused(sim::mix(seed, at), verbose) ? 1 : 0;
  fmt::print("fair: {} of {} accused\n", accused, fabrics);
}

void run_port_plans(uint32_t nics, uint64_t seed) {
  for (const bool is_crc : {true, false}) {
    sim::Simulation simulation({.fabric = {sim::Shape::kTwoTier, nics}, .seed = seed});
    sim::set_hashes(simulation, sim::switches_of(simulation.topology()), {is_crc, seed}, true);
    simulation.warm_up();
    api::PortPlanRequest request = sim::across_the_fabric(simulation.topology());
    request.set_seconds(600);
    const Duration before = simulation.cpu().analyzer;
    const api::PortPlan plan = simulation.plan_ports(request).value();
    const auto right = std::ranges::count_if(plan.flows(), [&](const api::PlannedFlow& it) {
      return it.state() == "confirmed" && sim::is_as_planned(simulation, it);
    });
    fmt::print(
        "{}: {} in {} s, {:.1f} traces a flow, {} of {} ports right, most flows on a link {} "
        "before "
        "and {} after, {:.1f} s of the analyzer's CPU\n",
        is_crc ? "CRC" : "non-linear", plan.verdict(), plan.seconds(), 1.0 * plan.traces() / nics,
        right, nics, plan.before().most_flows(),
        sim::most_on_a_trunk(sim::flows_by_trunk(simulation, plan.flows())),
        to_seconds(simulation.cpu().analyzer - before));
  }
}

}  // namespace fabricscope::bench
