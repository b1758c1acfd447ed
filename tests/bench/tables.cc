#include "tests/bench/tables.h"

#include <fmt/core.h>

namespace fabricscope::bench {
namespace {

constexpr double kLeastPrecision = 0.995;
constexpr double kLeastRecall = 0.99;
constexpr double kSureFrom = 0.9;
constexpr uint32_t kLargestFabric = 131'072;
constexpr double kMostCpuPerTen = 1;
constexpr double kMostMegabytes = 2000;

constexpr const char* kAccuracyRow =
    "{:<15} {:>6} {:>7} {:>7} {:>7} {:>5} {:>7} {:>7} {:>8} {:>7} {:>15} {:>15}\n";
constexpr const char* kCostRow = "{:<15} {:>8} {:>9} {:>9} {:>8} {:>7} {:>10} {:>14} {:>9} {:>9}\n";

double ratio(uint32_t part, uint32_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / whole;
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }
std::string percent(uint32_t part, uint32_t whole) {
  return whole == 0 ? "-" : percent(ratio(part, whole));
}

std::string seconds_or_never(std::optional<Duration> time) {
  return time ? fmt::format("{:.1f} s", to_seconds(*time)) : "never";
}

std::string both(const Hits& hits) {
  return fmt::format("{} {:>6}", percent(hits.right, hits.claims),
                     percent(hits.right, hits.faults));
}

double megabytes(size_t bytes) { return static_cast<double>(bytes) / 1e6; }

void print_costs(const std::vector<Finished>& all) {
  fmt::print(
      "\nCosts. CPU is per 10 s of evidence; peaks are the worst fabric's, of its budget.\n");
  fmt::print(kCostRow, "", "", "analyzer", "analyzer", "peak", "quiet", "peak burst", "peak burst",
             "collector", "model");
  fmt::print(kCostRow, "scenario", "warm-up", "quiet", "faults", "heap", "bursts", "per NIC",
             "in all", "CPU", "CPU");
  for (const Finished& it : all) {
    const Costs& costs = it.outcome.costs;
    const auto cpu = [](const Usage& usage, Duration sim::CpuCosts::*part) {
      return fmt::format("{:.1f} ms", 1000 * usage.seconds_per_ten(usage.cpu.*part));
    };
    const auto peak = [](const Costs::Peak& of) {
      return fmt::format("{}/{}", of.rate, of.budget);
    };
    fmt::print(
        kCostRow, it.scenario->name, fmt::format("{:.0f} s", to_seconds(costs.warm_up)),
        cpu(costs.quiet, &sim::CpuCosts::analyzer), cpu(costs.troubled, &sim::CpuCosts::analyzer),
        fmt::format("{:.0f} MB", megabytes(costs.analyzer_bytes)),
        percent(costs.quiet.burst_share()), peak(costs.per_nic), peak(costs.in_all),
        cpu(costs.troubled, &sim::CpuCosts::collector), cpu(costs.troubled, &sim::CpuCosts::model));
  }
}

void print_settings(const std::vector<Finished>& all) {
  bool headed = false;
  for (const Finished& it : all) {
    if (!it.outcome.rivals) continue;
    if (!std::exchange(headed, true)) fmt::print("\nThe rivals' settings, tuned on other seeds.\n");
    const VotingSettings& voting = it.outcome.rivals->voting().settings;
    const FlockSettings& flock = it.outcome.rivals->flock().settings;
    fmt::print(
        "{:<15} 007: share {:<5} votes {:<3} by {:<6}  Flock: bad {:<6} good {:<6} cost {}\n",
        it.scenario->name, voting.least_share, voting.least_votes,
        voting.by_losses ? "losses" : "legs", flock.bad_loss, flock.good_loss, flock.link_cost);
  }
}

Calibration::Bin sure_ones(const Calibration& calibration) {
  Calibration::Bin sure;
  for (size_t bin = 0; bin < calibration.bins.size(); ++bin) {
    if (Calibration::kFloors[bin] >= kSureFrom) sure += calibration.bins[bin];
  }
  return sure;
}

void print_calibration(const Score& total) {
  constexpr const char* kRow = "{:<15} {:>9} {:>7} {:>7} {:>11} {:>7} {:>7}\n";
  fmt::print("\nCalibration: every listed suspect, when its incident opened and at its end.\n");
  fmt::print(kRow, "confidence", "opening", "stated", "right", "end", "stated", "right");
  const auto row = [&](const std::string& label, Calibration::Bin first, Calibration::Bin last) {
    const auto stated = [](const Calibration::Bin& it) {
      return it.suspects == 0 ? "-" : percent(it.confidence / it.suspects);
    };
    fmt::print(kRow, label, first.suspects, stated(first), percent(first.right, first.suspects),
               last.suspects, stated(last), percent(last.right, last.suspects));
  };
  const auto& floors = Calibration::kFloors;
  for (size_t bin = 0; bin < floors.size(); ++bin) {
    row(fmt::format("{} to {}", floors[bin], bin + 1 < floors.size() ? floors[bin + 1] : 1.0),
        total.at_opening.bins[bin], total.at_end.bins[bin]);
  }
  row("0.9 or more", sure_ones(total.at_opening), sure_ones(total.at_end));
}

void print_least(const std::string& what, uint32_t part, uint32_t whole, double least) {
  print_target(what, fmt::format("{:.2f}% of {}", 100 * ratio(part, whole), whole),
               "at least " + percent(least), ratio(part, whole) >= least);
}

void print_scale_targets(const Finished& it) {
  const Scenario& scenario = *it.scenario;
  if (const auto& deadline = scenario.deadline) {
    const double share = it.outcome.score.share_named_within(deadline->within);
    print_target(
        fmt::format("{}: named within {}", scenario.name, format_duration(deadline->within)),
        percent(share), "at least " + percent(deadline->share), share >= deadline->share);
  }
  if (scenario.fabrics.front().nics != kLargestFabric) return;
  const Costs& costs = it.outcome.costs;
  const double cpu = std::max(costs.quiet.seconds_per_ten(costs.quiet.cpu.analyzer),
                              costs.troubled.seconds_per_ten(costs.troubled.cpu.analyzer));
  print_target(scenario.name + ": analyzer CPU per 10 s", fmt::format("{:.2f} s", cpu),
               "at most 1 s", cpu <= kMostCpuPerTen);
  const double heap = megabytes(costs.analyzer_bytes);
  print_target(scenario.name + ": analyzer's peak heap", fmt::format("{:.0f} MB", heap),
               "at most 2 GB", heap <= kMostMegabytes);
}

}  // namespace

void print_accuracy_header() {
  fmt::print(kAccuracyRow, "", "", "", "", "in the", "list", "time to", "name", "analyzer", "",
             "007", "Flock");
  fmt::print(kAccuracyRow, "scenario", "faults", "prec.", "recall", "list", "size", "median",
             "95th", "per 10 s", "bursts", "prec. recall", "prec. recall");
}

void print_accuracy_row(const Finished& finished) {
  const Score& score = finished.outcome.score;
  const Usage& usage = finished.outcome.costs.troubled;
  const std::optional<Rivals>& rivals = finished.outcome.rivals;
  fmt::print(kAccuracyRow, finished.scenario->name, score.exact.faults,
             percent(score.exact.right, score.exact.claims),
             percent(score.exact.right, score.exact.faults),
             percent(score.listed.right, score.listed.faults),
             fmt::format("{:.1f}", ratio(score.listed_suspects, score.listed.right)),
             seconds_or_never(score.time_to_name(0.5)), seconds_or_never(score.time_to_name(0.95)),
             fmt::format("{:.0f} ms", 1000 * usage.seconds_per_ten(usage.cpu.analyzer)),
             percent(usage.burst_share()), rivals ? both(rivals->voting().hits) : "-",
             rivals ? both(rivals->flock().hits) : "-");
}

void print_target(const std::string& what, const std::string& figure, const std::string& target,
                  bool met) {
  fmt::print("{:<46} {:>17}   {:<16} {}\n", what, figure, target, met ? "met" : "NOT MET");
}

void print_summary(const std::vector<Finished>& all) {
  Score total;
  std::map<std::string, Score> suites;
  for (const Finished& it : all) {
    total += it.outcome.score;
    suites[it.scenario->suite] += it.outcome.score;
  }
  print_costs(all);
  print_settings(all);
  print_calibration(total);
  fmt::print("\nIncidents still open 15 minutes after their repair: {}\n\n", total.unresolved);

  for (const std::string suite : {"accuracy", "blind"}) {
    if (!suites.contains(suite)) continue;
    const bool blind = suite == "blind";
    const Hits& hits = blind ? suites[suite].listed : suites[suite].exact;
    const std::string of = blind ? " of the listed set" : " of the exact component";
    print_least(fmt::format("{}: precision{}", suite, of), hits.right, hits.claims,
                kLeastPrecision);
    print_least(fmt::format("{}: recall{}", suite, of), hits.right, hits.faults, kLeastRecall);
  }
  const Calibration::Bin sure = sure_ones(total.at_opening);
  print_least("suspects given 0.9 or more that are right", sure.right, sure.suspects, kSureFrom);
  for (const Finished& it : all) print_scale_targets(it);
}

}  // namespace fabricscope::bench
