// Breaks a random component of the lab's fabric many times over, in virtual time, and prints how
// often and how soon it alone is named. Usage: accuracy_bench [RUNS [FIRST_SEED]]
#include <fmt/ranges.h>

#include "common/base/text.h"
#include "tests/support/cluster.h"

namespace fabricscope::testing {
namespace {

struct Scenario {
  const char* name;
  // Breaks something, and returns the verdict that it deserves.
  std::function<std::string(Cluster&, std::mt19937_64&)> inject;
  double background = 0;
};

Scenario on_a_link(const char* name, bool of_host, double loss, double background = 0) {
  const auto inject = [=](Cluster& cluster, std::mt19937_64& random) {
    const Topology& topology = cluster.topology;
    for (;;) {
      const LinkId link{static_cast<uint32_t>(random() % topology.link_count())};
      if ((topology.is_nic(from_port(link)) || topology.is_nic(to_port(link))) != of_host) continue;
      cluster.break_link(topology.port_name(from_port(link)), loss);
      return (loss == 1 ? "black_hole " : "packet_loss ") + topology.link_name(link);
    }
  };
  return {name, inject, background};
}

Scenario on_a_switch(const char* name, double loss) {
  return {name, [=](Cluster& cluster, std::mt19937_64& random) {
            const std::string device = random() % 2 == 0 ? fmt::format("leaf-{}", random() % 4)
                                                         : fmt::format("spine-{}", random() % 2);
            cluster.break_switch(device, loss);
            return (loss == 1 ? "black_hole " : "packet_loss ") + device;
          }};
}

// A run counts only if its one incident is right when it opens, stays so, and resolves.
void measure(const Scenario& scenario, uint64_t runs, uint64_t first_seed) {
  std::vector<double> to_open;
  double to_resolve = 0;
  for (uint64_t seed = first_seed; seed < first_seed + runs; ++seed) {
    std::mt19937_64 random(seed);
    Cluster cluster({.seed = seed});
    cluster.network.background = scenario.background;
    cluster.run_for(std::chrono::seconds(20 + random() % 50));
    const std::vector truth = {scenario.inject(cluster, random)};
    const Duration opened_after = cluster.run_until_incident(120s);
    const auto at_first = cluster.verdicts();
    cluster.run_for(std::chrono::seconds(random() % 70));
    cluster.heal();
    const Duration resolved_after = cluster.run_until_resolved(300s);
    if (at_first == truth && cluster.verdicts() == truth && cluster.open().empty()) {
      to_open.push_back(to_seconds(opened_after));
      to_resolve = std::max(to_resolve, to_seconds(resolved_after));
    } else {
      fmt::print(stderr, "seed {}: {} gave {}, then {}; {} still open\n", seed, truth, at_first,
                 cluster.verdicts(), cluster.open().size());
    }
  }
  fmt::print("{:<42}{:>4} of {}", scenario.name, to_open.size(), runs);
  std::sort(to_open.begin(), to_open.end());
  if (!to_open.empty()) {
    fmt::print("  open: median {:.0f} s, worst {:.0f} s  resolved: worst {:.0f} s",
               to_open[to_open.size() / 2], to_open.back(), to_resolve);
  }
  fmt::print("\n");
  std::fflush(stdout);
}

}  // namespace
}  // namespace fabricscope::testing

int main(int argc, char** argv) try {
  using namespace fabricscope::testing;
  const auto runs = fabricscope::parse_number<uint64_t>(argc > 1 ? argv[1] : "50");
  const auto first_seed = fabricscope::parse_number<uint64_t>(argc > 2 ? argv[2] : "1");
  if (!runs || !first_seed)
    throw std::invalid_argument("usage: accuracy_bench [RUNS [FIRST_SEED]]");
  for (const Scenario& scenario : {
           on_a_link("5% on one of two parallel cables", false, 0.05),
           on_a_link("the same, with 0.01% lost on every link", false, 0.05, 1e-4),
           on_a_link("1% on one of two parallel cables", false, 0.01),
           on_a_link("total loss on one of two parallel cables", false, 1),
           on_a_link("total loss one way on a host's cable", true, 1),
           on_a_switch("5% at a switch", 0.05),
           on_a_switch("total loss at a switch", 1),
       }) {
    measure(scenario, *runs, *first_seed);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
