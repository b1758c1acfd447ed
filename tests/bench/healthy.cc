#include "tests/bench/healthy.h"

#include <fmt/core.h>

#include "tests/bench/tables.h"

namespace fabricscope::bench {
namespace {

constexpr uint32_t kLargestTwoTier = 8192;

bool accuses_the_network(const api::Incident& incident) {
  return std::any_of(incident.suspects().begin(), incident.suspects().end(),
                     [](const api::Suspect& it) { return it.type() != "host"; });
}

}  // namespace

void run_healthy(uint32_t nics, double hours, double times_noise, uint64_t seed, bool verbose) {
  const sim::Fabric fabric{
      nics > kLargestTwoTier ? sim::Shape::kThreeTier : sim::Shape::kRailOptimized, nics};
  sim::Noise noise;
  noise.loss_bursts *= times_noise;
  noise.congestion *= times_noise;
  sim::Simulation simulation({.fabric = fabric, .seed = seed, .noise = noise});
  const Duration warm_up = simulation.warm_up();
  const Usage before = Usage::so_far(simulation);
  // An incident may name a link for a while and something else at its end.
  std::set<std::string> accusations;
  const auto look = [&] {
    for (const api::Incident& it : simulation.open()) {
      if (accuses_the_network(it)) accusations.insert(it.id());
    }
    return false;
  };
  simulation.run_until(look, sim::scaled(1h, hours));
  Usage usage;
  usage.add(before, Usage::so_far(simulation));

  uint32_t about_noise = 0;
  uint32_t on_hosts = 0;
  for (const api::Incident& it : simulation.all()) {
    if (accuses_the_network(it)) accusations.insert(it.id());
    if (!accusations.contains(it.id()) && simulation.is_about_noise(it)) {
      ++about_noise;
      continue;
    }
    if (!accusations.contains(it.id())) ++on_hosts;
    if (verbose) fmt::print("  FALSE\n{}", incident_text(it));
  }
  fmt::print("\nhealthy: {} for {} h after a warm-up of {}\n", label_of(fabric), hours,
             format_duration(warm_up));
  fmt::print("{} stalls, restarts, deaths and late reports raised {} incidents on their hosts\n",
             simulation.disturbances().size(), about_noise);
  fmt::print(
      "bursts added {:.2f}%; CPU per 10 s: analyzer {:.1f} ms, collector {:.1f} ms, model "
      "{:.1f} ms\n",
      100 * usage.burst_share(), 1000 * usage.seconds_per_ten(usage.cpu.analyzer),
      1000 * usage.seconds_per_ten(usage.cpu.collector),
      1000 * usage.seconds_per_ten(usage.cpu.model));
  print_target("healthy: links, switches or NICs accused", std::to_string(accusations.size()),
               "none", accusations.empty());
  print_target("healthy: hosts accused without cause", std::to_string(on_hosts), "none",
               on_hosts == 0);
}

}  // namespace fabricscope::bench
