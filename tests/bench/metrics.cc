// What the analyzer's metrics cost on a simulated three-tier fabric with 30 lossy links and 200
// jobs, which is scraped every 15 s.
//
//   metrics_bench NICS [counters]
#include <ctime>

#include "analyzer/api/status.h"
#include "analyzer/metrics/fabric_metrics.h"
#include "common/base/text.h"
#include "proto/jobs.pb.h"
#include "tests/sim/simulation.h"

namespace fabricscope::bench {
namespace {

constexpr uint32_t kLossyLinks = 30;
constexpr uint32_t kJobs = 200;
constexpr int kScrapes = 8;
constexpr Duration kScrapeEvery = 15s;

template <class Work>
double cpu_ms_of(Work work) {
  const std::clock_t began = std::clock();
  work();
  return 1000.0 * static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
}

void add_trouble(sim::Simulation& sim) {
  const Topology& topology = sim.topology();
  sim::Dice dice(1);
  for (uint32_t count = 0; count < kLossyLinks; ++count) {
    const LinkId link{static_cast<uint32_t>(dice.below(topology.link_count()))};
    sim.inject({.at = sim::Place::link(link), .loss = 0.01});
  }
  std::vector<api::JobDeclaration> jobs(std::min(kJobs, topology.host_count()));
  size_t hosts = 0;
  for (const Device& it : topology.devices()) {
    if (it.is_host) jobs[hosts++ * jobs.size() / topology.host_count()].add_hosts(it.name);
  }
  for (size_t at = 0; at < jobs.size(); ++at) {
    jobs[at].set_id(std::to_string(at));
    if (const auto declared = sim.declare(jobs[at]); !declared)
      throw std::runtime_error(declared.error().message);
  }
}

void measure(uint32_t nics, bool counters) {
  sim::Options options{.fabric = {sim::Shape::kThreeTier, nics}};
  if (counters) options.counters.emplace();
  sim::Simulation sim(options);
  sim.warm_up();
  add_trouble(sim);

  analyzer::FabricMetrics metrics;
  std::vector<double> ticks_ms;
  sim.engine().after_each_tick(
      [&] { ticks_ms.push_back(cpu_ms_of([&] { metrics.on_tick(sim.engine()); })); });
  std::string text;
  double longest_ms = 0;
  for (int count = 0; count < kScrapes; ++count) {
    longest_ms = std::max(longest_ms, cpu_ms_of([&] {
                            Scrape scrape;
                            metrics.describe(sim.engine(), sim.open(), true, scrape);
                            text = scrape.text();
                          }));
    sim.run_for(kScrapeEvery);
  }
  size_t series = 0;
  for (size_t at = 0; (at = text.find("\nfabricscope_", at + 1)) != std::string::npos;) ++series;
  fmt::print("{} NICs, {} open incidents: {} series in {} kB; the longest scrape took {:.1f} ms\n",
             format_count(nics), sim.open().size(), format_count(series), text.size() / 1000,
             longest_ms);
  std::ranges::sort(ticks_ms, std::greater());
  fmt::print("between scrapes, a tick took a median of {:.1f} ms; the longest {:.0f} and {:.0f}\n",
             ticks_ms[ticks_ms.size() / 2], ticks_ms[0], ticks_ms[1]);
  fmt::print("for comparison, `status` takes {:.0f} ms\n", cpu_ms_of([&] {
               analyzer::describe_status(sim.engine().evidence(), sim.open(), std::nullopt);
             }));
}

}  // namespace
}  // namespace fabricscope::bench

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const auto nics = words.empty() ? std::nullopt : fabricscope::parse_number<uint32_t>(words[0]);
    const bool counters = words.size() == 2 && words[1] == "counters";
    if (!nics || words.size() != (counters ? 2 : 1)) {
      fmt::print(stderr, "usage: metrics_bench NICS [counters]\n");
      return 2;
    }
    fabricscope::bench::measure(*nics, counters);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
