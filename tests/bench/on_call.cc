// on_call_bench day [HOURS [NICS [SEED]]]: who is paged by healthy training that fills the fabric.
// on_call_bench triage [NICS]: what the watch log and a triage cost.
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include "analyzer/on_call/triage.h"
#include "tests/on_call/training.h"
#include "tests/support/scratch.h"

namespace fabricscope::sim {
namespace {

bool run_days(int hours, uint32_t nics, uint64_t seed) {
  bool is_quiet = true;
  for (const bool has_pfc : {true, false}) {
    Simulation sim(
        {.fabric = {Shape::kRailOptimized, nics}, .seed = seed, .counters = CounterOptions()});
    sim.warm_up();
    auto seen = Training(sim, has_pfc, seed).run_for(hours * 1h);
    fmt::print("{} h on {} NICs, {} PFC\n", hours, nics, has_pfc ? "with" : "without");
    for (const char* severity : {"page", "ticket", "info"}) {
      std::map<std::string, int> counts;
      for (const auto& [id, kind] : seen[severity]) ++counts[kind];
      fmt::print("  {:6} {}", severity, seen[severity].size());
      for (const auto& [kind, count] : counts) fmt::print("  {} {}", kind, count);
      fmt::print("\n");
    }
    for (const api::Incident& it : sim.all()) {
      if (seen["page"].contains(it.id())) fmt::print("{}", it.DebugString());
    }
    is_quiet &= seen["page"].empty();
  }
  return is_quiet;
}

template <class Work>
double milliseconds_of(Work work) {
  const SmoothClock clock;
  const Time began = clock.now();
  work();
  return 1000 * to_seconds(clock.now() - began);
}

void time_triage(uint32_t nics) {
  constexpr Duration kWatched = 70s;
  Simulation sim({.fabric = {Shape::kThreeTier, nics}});
  sim.warm_up();
  const testing::Scratch scratch;
  auto log = testing::must(analyzer::WatchLog::open(scratch.path() / "watch.db", 24h));
  double watching = 0;
  sim.engine().after_each_tick(
      [&] { watching += milliseconds_of([&] { log.look(sim.engine()); }); });
  sim.run_for(kWatched);
  fmt::print("{} NICs: watching takes {:.2f} ms a second\n", nics, watching / to_seconds(kWatched));
  analyzer::TriageCase asked{.period = {sim.now() - 1min, sim.now()}};
  for (const Device& it : sim.topology().devices()) {
    if (!it.is_host) continue;
    asked.hosts.push_back(it.name);
    if (asked.hosts.size() != 16 && asked.hosts.size() != sim.topology().host_count()) continue;
    api::Triage verdict;
    const double taken =
        milliseconds_of([&] { verdict = testing::must(triage(sim.engine(), log, asked)); });
    fmt::print("  {} hosts: {} in {:.1f} ms. {}\n", asked.hosts.size(), verdict.network(), taken,
               verdict.summary());
  }
}

}  // namespace
}  // namespace fabricscope::sim

int main(int argc, char** argv) try {
  spdlog::set_level(spdlog::level::off);
  const auto number = [&](int at, int usual) { return at < argc ? std::stoi(argv[at]) : usual; };
  const std::string what = argc > 1 ? argv[1] : "";
  if (what == "day")
    return fabricscope::sim::run_days(number(2, 24), number(3, 64), number(4, 1)) ? 0 : 1;
  if (what != "triage") throw std::invalid_argument("say day or triage");
  fabricscope::sim::time_triage(number(2, 8192));
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "on_call_bench: {}\n", error.what());
  return 2;
}
