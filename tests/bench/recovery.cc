// The whole loop of recovery on simulated fabrics with noise: a link between switches loses
// packets, goes out, fails one trial, is repaired, and passes the next.
//
//   recovery_bench NICS TIERS LOSS TRIALS
#include "common/base/text.h"
#include "tests/recovery/operated.h"

namespace fabricscope::recovery {
namespace {

struct Timings {
  std::vector<double> acted_s;
  std::vector<double> exposed_s;
  std::vector<double> passed_s;
  Duration longest_step{};
};

bool run_trial(const sim::Options& options, double loss, Timings& timings) {
  Operated fabric(one_hook(), options);
  const Topology& topology = fabric.sim.topology();
  // The hosts' cables come first.
  const size_t first = 2 * topology.nics().size();
  const LinkId link{
      static_cast<uint32_t>(first + sim::Dice(options.seed).below(topology.link_count() - first))};
  const sim::FaultId fault = fabric.sim.inject({.at = Place::link(link), .loss = loss});
  const Duration acted = fabric.run_until_calls(1, 10min);
  fabric.run_until_calls(3, 10min);
  fabric.sim.heal(fault);
  fabric.run_until_state("undone", 15min);
  timings.longest_step = std::max(timings.longest_step, fabric.longest_step);
  const std::vector<std::string> wanted = {"apply fault", "undo trial", "apply failed_trial",
                                           "undo trial"};
  if (fabric.call_reasons() != wanted || fabric.actions()[0].state() != "undone" ||
      fabric.calls[0].request.target().name() != topology.cable_name(link)) {
    fmt::print("seed {}, {}: {}\n", options.seed, topology.link_name(link), fabric.told());
    return false;
  }
  timings.acted_s.push_back(to_seconds(acted));
  timings.exposed_s.push_back(to_seconds(fabric.calls[2].at - fabric.calls[1].at));
  timings.passed_s.push_back(to_seconds(fabric.sim.now() - fabric.calls[3].at));
  return true;
}

void print_times(const char* what, std::vector<double> seconds) {
  if (seconds.empty()) return;
  std::ranges::sort(seconds);
  fmt::print("{}: median {:.0f} s, longest {:.0f} s\n", what, seconds[seconds.size() / 2],
             seconds.back());
}

int run(const std::vector<std::string>& words) {
  const auto nics = words.size() == 4 ? parse_number<uint32_t>(words[0]) : std::nullopt;
  const auto loss = nics ? parse_number<double>(words[2]) : std::nullopt;
  const auto trials = loss ? parse_number<uint32_t>(words[3]) : std::nullopt;
  if (!nics || !loss || !trials) {
    fmt::print(stderr, "usage: recovery_bench NICS TIERS LOSS TRIALS\n");
    return 2;
  }
  const sim::Shape shape = words[1] == "3" ? sim::Shape::kThreeTier : sim::Shape::kRailOptimized;
  Timings timings;
  uint32_t right = 0;
  for (uint32_t seed = 1; seed <= *trials; ++seed)
    right += run_trial({.fabric = {shape, *nics}, .seed = seed}, *loss, timings) ? 1 : 0;
  fmt::print("{} of {} went just so\n", right, *trials);
  print_times("from the fault to the action", timings.acted_s);
  print_times("in service during the trial that failed", timings.exposed_s);
  print_times("on the trial that passed", timings.passed_s);
  fmt::print("recovery's longest step: {:.1f} ms\n", 1000 * to_seconds(timings.longest_step));
  return 0;
}

}  // namespace
}  // namespace fabricscope::recovery

int main(int argc, char** argv) {
  try {
    return fabricscope::recovery::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
