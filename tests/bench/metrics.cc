// What the analyzer's metrics, status and history cost on a simulated three-tier fabric with 30
// lossy links and 200 jobs, which is scraped every 15 s.
//
//   metrics_bench NICS [counters]
#include <ctime>
#include <numeric>

#include "analyzer/api/status.h"
#include "analyzer/archive/evidence_log.h"
#include "analyzer/archive/history_view.h"
#include "analyzer/archive/rollups.h"
#include "analyzer/metrics/fabric_metrics.h"
#include "analyzer/on_call/triage.h"
#include "common/base/text.h"
#include "common/http/message.h"
#include "proto/jobs.pb.h"
#include "tests/sim/simulation.h"
#include "tests/support/scratch.h"

namespace fabricscope::bench {
namespace {

using testing::must;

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

// What is done on each tick, by its name.
class TickCosts {
 public:
  template <class Work>
  void run(Time now, const std::string& what, Work work) {
    const double taken = cpu_ms_of(work);
    costs_ms_[what].push_back(taken);
    together_ms_[now] += taken;
  }

  void print() const {
    for (const auto& [what, costs] : costs_ms_) {
      fmt::print("  {:10} {:5.1f} ms a tick, and {:3.0f} at most\n", what,
                 std::reduce(costs.begin(), costs.end()) / static_cast<double>(costs.size()),
                 std::ranges::max(costs));
    }
    double most = 0;
    for (const auto& [time, cost] : together_ms_) most = std::max(most, cost);
    fmt::print("  together, {:.0f} ms at most\n", most);
  }

 private:
  std::map<std::string, std::vector<double>> costs_ms_;
  std::map<Time, double> together_ms_;
};

// The median of five. `answer()` gives a message.
template <class Answer>
void time_answer(const std::string& what, Answer answer) {
  size_t bytes = 0;
  std::array<double, 5> taken{};
  for (double& it : taken) it = cpu_ms_of([&] { bytes = http::to_json(answer()).size(); });
  const double first = taken[0];
  std::ranges::sort(taken);
  fmt::print("  {:24} {:5.1f} ms (the first, {:.0f}), with its {} kB of JSON\n", what, taken[2],
             first, bytes / 1000);
}

void time_triage(const sim::Simulation& sim, analyzer::WatchLog& watch_log) {
  analyzer::TriageCase asked{.period = {sim.now() - 1min, sim.now()}, .incidents = sim.open()};
  for (const Device& it : sim.topology().devices()) {
    if (!it.is_host) continue;
    asked.hosts.push_back(it.name);
    const size_t hosts = asked.hosts.size();
    if (hosts != 16 && hosts != 4096 && hosts != sim.topology().host_count()) continue;
    time_answer(fmt::format("triage of {} hosts", hosts),
                [&] { return must(triage(sim.engine(), watch_log, asked)); });
  }
}

// Each day is given one hour, made of the minute that was simulated.
void time_history(const sim::Simulation& sim, archive::RollupStore& store,
                  archive::RollupStore full) {
  constexpr int kDays = 30;
  constexpr int kTimesAnHour = 60;
  const Topology& topology = sim.topology();
  const auto copy = [&](const std::string& name, int days_ago) -> Result<> {
    const auto device = must(store.find(name));
    if (!device) return {};
    archive::PortRecords records;
    for (const auto& [start, it] :
         must(store.read(device->id, archive::Grain::kHour, {sim::kBeginning, sim.now()})))
      for (int time = 0; time < kTimesAnHour; ++time) add_records(records, it);
    std::vector<uint32_t> positions;
    const int64_t id = must(full.enter(name, device->is_host, device->ends, positions));
    return full.add(id, sim.now() - days_ago * 24h, records);
  };
  const auto copy_all = [&](int days_ago) {
    must(full.transaction([&]() -> Result<> {
      for (const Device& it : topology.devices()) FABRICSCOPE_TRY(copy(it.name, days_ago));
      return {};
    }));
    return static_cast<double>(must(full.bytes()));
  };
  const double base = copy_all(kDays);
  // That closes one hour, which is written as an hour and as a day.
  const double period = (copy_all(kDays - 1) - base) / 2;
  fmt::print(
      "  history takes {:.1f} MB for names and the open hour, and {:.1f} MB an hour or a day: "
      "{:.1f} bytes a link\n",
      base / 1e6, period / 1e6, period / topology.link_count());
  const Device& host = topology.device(topology.owner(topology.nics().front()));
  std::vector<std::string> names{host.name};
  for (const PortId nic : host.ports)
    names.push_back(topology.device(topology.owner(far_end(nic))).name);
  for (int days_ago = kDays - 2; days_ago >= 0; --days_ago) {
    for (const std::string& name : names)
      must(full.transaction([&] { return copy(name, days_ago); }));
  }
  for (const std::string& name : {names[0], names[1]}) {
    time_answer("30 days of " + name, [&] {
      return must(describe_history(full, topology, {name}, archive::Grain::kDay,
                                   {sim.now() - kDays * 24h, sim.now()}))
          .value_or(api::History());
    });
  }
}

void measure(uint32_t nics, bool counters) {
  sim::Options options{.fabric = {sim::Shape::kThreeTier, nics}};
  if (counters) options.counters.emplace();
  sim::Simulation sim(options);
  sim.warm_up();
  add_trouble(sim);

  const testing::Scratch scratch;
  const analyzer::Engine& engine = sim.engine();
  analyzer::FabricMetrics metrics;
  analyzer::StatusKeeper status;
  archive::Rollups rollups(must(archive::RollupStore::open(scratch.path() / "history.db")));
  auto kept = must(archive::EvidenceLog::open(scratch.path() / "evidence.db"));
  auto watch_log = must(analyzer::WatchLog::open(scratch.path() / "watch.db", 24h));
  // One whole round. Begun in the middle, it would hurry.
  const Time rolled_from =
      std::chrono::ceil<std::chrono::minutes>(sim.now() - archive::Rollups::kBegunAfter) +
      archive::Rollups::kBegunAfter;
  TickCosts ticks;
  sim.engine().after_each_tick([&] {
    const Time now = engine.evidence().now();
    ticks.run(now, "metrics", [&] { metrics.on_tick(engine); });
    ticks.run(now, "status", [&] { status.step(engine.evidence()); });
    if (now >= rolled_from && now < rolled_from + 1min)
      ticks.run(now, "history", [&] { must(rollups.step(engine)); });
    ticks.run(now, "evidence", [&] { kept.note(engine); });
    ticks.run(now, "watch log", [&] { watch_log.look(engine); });
  });
  std::string text;
  double longest_ms = 0;
  for (int count = 0; count < kScrapes; ++count) {
    longest_ms = std::max(longest_ms, cpu_ms_of([&] {
                            Scrape scrape;
                            metrics.describe(engine, sim.open(), true, scrape);
                            text = scrape.text();
                          }));
    sim.run_for(kScrapeEvery);
  }
  size_t series = 0;
  for (size_t at = 0; (at = text.find("\nfabricscope_", at + 1)) != std::string::npos;) ++series;
  fmt::print("{} NICs, {} open incidents: {} series in {} kB; the longest scrape took {:.1f} ms\n",
             format_count(nics), sim.open().size(), format_count(series), text.size() / 1000,
             longest_ms);
  ticks.print();
  time_answer("status",
              [&] { return status.describe(engine.evidence(), sim.open(), std::nullopt); });
  time_triage(sim, watch_log);
  time_history(sim, rollups.store(), must(archive::RollupStore::open(scratch.path() / "full.db")));
  must(kept.save());
  fmt::print("  evidence takes {} kB an incident\n",
             must(kept.rows().bytes()) / std::max<size_t>(sim.open().size(), 1) / 1000);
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
