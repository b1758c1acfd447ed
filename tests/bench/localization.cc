// How often, how soon and at what cost the shipped analyzer names simulated faults.
#include <algorithm>
#include <cstdio>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "common/base/text.h"
#include "tests/bench/causes.h"
#include "tests/bench/discovery.h"
#include "tests/bench/hashing.h"
#include "tests/bench/healthy.h"
#include "tests/bench/offline.h"
#include "tests/bench/tables.h"

namespace fabricscope::bench {
namespace {

// Above this the rivals' copy of the evidence and their tuning more than double a run's cost.
constexpr uint32_t kLargestForRivals = 8192;
constexpr uint32_t kFaultsPerTuningFault = 4;

constexpr uint32_t kFaultsPerCause = 10;
constexpr uint32_t kFairFabrics = 1000;

struct Arguments {
  std::vector<std::string> names;
  uint64_t seed = 1;
  std::optional<uint32_t> faults;
  std::optional<uint32_t> at_once;
  std::string fabric;
  std::string rivals = "auto";
  uint32_t nics = 1024;
  double hours = 24;
  double times_noise = 1;
  std::string program = FABRICSCOPE_PROGRAM;
  bool list = false;
  bool verbose = false;

  bool wants(const std::string& name) const {
    return names.empty() || std::find(names.begin(), names.end(), name) != names.end();
  }
};

void list_scenarios(const std::vector<Scenario>& scenarios) {
  constexpr const char* kRow = "{:<9} {:<15} {:>6}  {}\n";
  fmt::print(kRow, "suite", "scenario", "faults", "");
  for (const Scenario& it : scenarios) fmt::print(kRow, it.suite, it.name, it.faults, it.summary);
  fmt::print(kRow, "causes", "", 5 * kFaultsPerCause, "loss and pause storms, with counters");
  fmt::print(kRow, "discovery", "", 0, "fabrics drawn from traces alone");
  fmt::print(kRow, "hashing", "", kFairFabrics,
             "fair and polarized hashes; --faults counts fabrics");
  fmt::print(kRow, "ports", "", 0, "`fabricscope plan ports` for --nics flows");
  fmt::print(kRow, "healthy", "", 0, "a day of noise, stalls and restarts");
  fmt::print(kRow, "offline", "", 5, "`fabricscope analyze` on 260,000 paths");
}

// Each trial's seed depends on nothing that ran before it, so that it can be run again alone.
uint64_t seed_of(uint64_t seed, const std::string& scenario, const sim::Fabric& fabric,
                 const char* purpose) {
  return sim::mix(seed, stable_hash(fmt::format("{} {} {}", scenario, label_of(fabric), purpose)));
}

Outcome run_scenario(const Scenario& scenario, const Arguments& arguments) {
  const auto fabrics = static_cast<uint32_t>(scenario.fabrics.size());
  const uint32_t each = (scenario.faults + fabrics - 1) / fabrics;
  Outcome outcome;
  if (scenario.is_loss && arguments.rivals != "never" &&
      (arguments.rivals == "always" || scenario.fabrics.front().nics <= kLargestForRivals)) {
    Outcome tuning{.rivals = Rivals()};
    const uint32_t rounds = std::max(1U, each / scenario.at_once / kFaultsPerTuningFault);
    for (const sim::Fabric& fabric : scenario.fabrics) {
      Trial(scenario, fabric, seed_of(arguments.seed, scenario.name, fabric, "tuning"), {}, tuning)
          .run(rounds * scenario.at_once);
    }
    outcome.rivals = std::move(tuning.rivals);
    outcome.rivals->keep_best();
  }
  for (const sim::Fabric& fabric : scenario.fabrics) {
    const std::string command = fmt::format(
        "localization_bench {} --fabric {} --seed {} --faults {} --at-once {} --rivals never -v",
        scenario.name, label_of(fabric), arguments.seed, each, scenario.at_once);
    Trial(scenario, fabric, seed_of(arguments.seed, scenario.name, fabric, "scoring"),
          arguments.verbose ? std::optional(command) : std::nullopt, outcome)
        .run(each);
  }
  return outcome;
}

std::vector<Scenario> choose_scenarios(const Arguments& arguments) {
  std::vector<Scenario> scenarios = all_scenarios();
  for (const std::string& name : arguments.names) {
    const auto has_name = [&](const Scenario& it) { return it.name == name || it.suite == name; };
    if (name != "healthy" && name != "offline" && name != "causes" && name != "discovery" &&
        name != "hashing" && name != "ports" &&
        std::none_of(scenarios.begin(), scenarios.end(), has_name)) {
      throw std::invalid_argument("there is no suite or scenario " + name + "; see --list");
    }
  }
  std::erase_if(scenarios, [&](const Scenario& it) {
    return !arguments.wants(it.suite) && !arguments.wants(it.name);
  });
  const bool any_wanted = !scenarios.empty();
  for (Scenario& it : scenarios) {
    it.faults = arguments.faults.value_or(it.faults);
    it.at_once = arguments.at_once.value_or(it.at_once);
    std::erase_if(it.fabrics, [&](const sim::Fabric& fabric) {
      return label_of(fabric).find(arguments.fabric) == std::string::npos;
    });
  }
  std::erase_if(scenarios, [](const Scenario& it) { return it.fabrics.empty(); });
  if (any_wanted && scenarios.empty()) {
    throw std::invalid_argument("none of those scenarios has a fabric like " + arguments.fabric);
  }
  return scenarios;
}

void run_benchmark(const Arguments& arguments) {
  const std::vector<Scenario> scenarios = choose_scenarios(arguments);
  if (arguments.list) return list_scenarios(scenarios);
  if (arguments.wants("offline")) run_offline(arguments.program, arguments.seed);
  if (!scenarios.empty()) {
    print_accuracy_header();
    std::vector<Finished> finished;
    for (const Scenario& scenario : scenarios) {
      finished.push_back({&scenario, run_scenario(scenario, arguments)});
      print_accuracy_row(finished.back());
    }
    print_summary(finished);
  }
  if (arguments.wants("causes")) {
    run_causes(arguments.nics, arguments.faults.value_or(kFaultsPerCause), arguments.seed,
               arguments.verbose);
  }
  if (arguments.wants("discovery")) run_discovery(arguments.seed, arguments.verbose);
  if (arguments.wants("hashing"))
    run_hashing(arguments.faults.value_or(kFairFabrics), arguments.seed, arguments.verbose);
  if (arguments.wants("ports")) run_port_plans(arguments.nics, arguments.seed);
  if (arguments.wants("healthy")) {
    run_healthy(arguments.nics, arguments.hours, arguments.times_noise, arguments.seed,
                arguments.verbose);
  }
}

}  // namespace
}  // namespace fabricscope::bench

int main(int argc, char** argv) try {
  fabricscope::bench::Arguments arguments;
  CLI::App app("Measures fault localization on simulated fabrics.");
  app.add_option("names", arguments.names, "Suites or scenarios; all of them if none is given");
  app.add_flag("--list", arguments.list, "List the suites and scenarios");
  app.add_option("--seed", arguments.seed, "Gives the same figures, CPU and memory aside")
      ->capture_default_str();
  app.add_option("--faults", arguments.faults, "Per scenario, rounded up to as many per fabric")
      ->check(CLI::PositiveNumber);
  app.add_option("--at-once", arguments.at_once, "Faults in a round")->check(CLI::PositiveNumber);
  app.add_option("--fabric", arguments.fabric, "Only fabrics whose label holds this, as -256 does");
  app.add_option("--rivals", arguments.rivals, "When to run 007 and Flock; auto is to 8,192 NICs")
      ->check(CLI::IsMember({"auto", "always", "never"}))
      ->capture_default_str();
  app.add_option("--nics", arguments.nics, "For healthy and causes")->capture_default_str();
  app.add_option("--hours", arguments.hours, "For healthy")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_option("--times-noise", arguments.times_noise,
                 "For healthy: makes loss bursts and congestion this much commoner")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--program", arguments.program, "For offline")->capture_default_str();
  app.add_flag("-v,--verbose", arguments.verbose, "Print each miss and false incident");
  CLI11_PARSE(app, argc, argv);
  // Rows come minutes apart, and should show at once in a pipe too.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  fabricscope::bench::run_benchmark(arguments);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "localization_bench: %s\n", error.what());
  return 1;
}
