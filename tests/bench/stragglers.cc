// How surely and how soon the analyzer names one slow rank among 16,384, from agents' reports.
// Usage: straggler_bench [FIRST_SEED [TRIALS]]

#include <array>
#include <ctime>

#include <fmt/core.h>

#include "analyzer/jobs/stragglers/quantile.h"
#include "analyzer/live_jobs/job_book.h"
#include "common/base/text.h"
#include "tests/analyzer/job_feed.h"

namespace fabricscope::testing {
namespace {

using jobs::Verdict;

constexpr uint32_t kHosts = 2048;
constexpr uint32_t kGpus = 8;
constexpr Duration kOnset = 10s;
constexpr double kDeadlineS = 15;

struct Scenario {
  const char* name;
  Verdict expected;
  double work_spread;
};
constexpr std::array<Scenario, 4> kScenarios = {{{"slow rank", Verdict::kStraggler, 0.005},
                                                 {"healthy", Verdict::kHealthy, 0.005},
                                                 {"uneven work", Verdict::kWorkloadImbalance, 0.08},
                                                 {"slow link", Verdict::kSlowNetwork, 0.005}}};

struct Tally {
  size_t right = 0;              // verdicts at the deadline
  size_t false_accusations = 0;  // trials in which a sound rank was named at any moment
  std::vector<double> named_after_s;
  std::vector<double> slowdowns;
  std::vector<double> ticks_s;  // of processor time
};

// The pace at which one rank makes the step 10% longer, by trying it on copies of the job.
double pace_for_tenth(const ModelJob& job, uint32_t rank) {
  const auto step_s = [&](double pace) {
    ModelJob copy = job;
    copy.pace[rank] = pace;
    for (int i = 0; i < 2; ++i) copy.step([](const auto&, Time) {});
    return copy.elapsed_s() / 2;
  };
  // So slow a rank sets the step's time alone, and computes for 0.78 s of it at a pace of 1.
  return 2 - (step_s(2) - 1.1 * step_s(job.pace[rank])) / 0.78;
}

void run_trial(const Scenario& scenario, JobFeed::Signals signals, uint64_t seed, Tally& tally) {
  std::mt19937_64 random(seed);
  ModelJob::Shape shape{
      .hosts = kHosts, .gpus = kGpus, .layers = 4, .work_spread = scenario.work_spread};
  const auto rank = static_cast<uint32_t>(random() % (size_t{kHosts} * kGpus));
  const bool straggles = scenario.expected == Verdict::kStraggler;
  const double pace = straggles ? pace_for_tenth(ModelJob(shape, seed), rank) : 1;
  shape.pauses = 0.1 / (kHosts * kGpus);
  const bool by_steps = signals == JobFeed::Signals::kSteps;
  // Inspector loses records, where a training loop posts every step.
  shape.loss = by_steps ? 0 : std::array{0.0, 0.02, 0.1, 0.2}[seed % 4];
  analyzer::JobBook book;
  const Topology topology;
  JobFeed feed(shape, signals, seed, [&](const wire::Record& record) {
    const std::clock_t before = record.has_tick() ? std::clock() : 0;
    book.apply(record, topology);
    if (record.has_tick())
      tally.ticks_s.push_back(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
  });
  feed.declare(feed.declaration());
  feed.run(kOnset);
  if (straggles) feed.model.pace[rank] = pace;
  if (scenario.expected == Verdict::kSlowNetwork) feed.model.stretch[kHosts + rank % kGpus] = 2;
  // No group of this job's holds it all, so its collectives name a process and not a rank.
  const std::string process = fmt::format("pid {} ", 1000 + rank % kGpus);
  const auto is_slow = [&](const jobs::Culprit& it) {
    return straggles && it.host == JobFeed::host_name(rank / kGpus) &&
           (by_steps ? it.rank == rank : it.reason.find(process) != std::string::npos);
  };
  const analyzer::LiveJob& job = book.jobs().at(feed.name);
  bool named = false;
  bool wronged = false;
  for (int second = 1; second <= kDeadlineS; ++second) {
    feed.run(1s);
    for (const jobs::Culprit& it : job.findings.at(0).culprits) {
      if (is_slow(it) && !named) tally.named_after_s.push_back(second);
      (is_slow(it) ? named : wronged) = true;
    }
  }
  tally.right += job.verdict() == scenario.expected ? 1 : 0;
  tally.false_accusations += wronged ? 1 : 0;
  if (const auto slowdown = job.findings.at(0).slowdown) tally.slowdowns.push_back(*slowdown);
}

}  // namespace
}  // namespace fabricscope::testing

int main(int argc, char** argv) {
  using namespace fabricscope;
  using Signals = testing::JobFeed::Signals;
  const uint64_t first_seed = parse_number<uint64_t>(argc > 1 ? argv[1] : "").value_or(1000);
  const uint64_t trials = parse_number<uint64_t>(argc > 2 ? argv[2] : "").value_or(100);
  fmt::print(
      "| Signals | Job | Trials | Right at 15 s | Sound rank named | Slow rank named | "
      "Median, worst delay | Median slowdown | Median tick |\n"
      "| --- | --- | --- | --- | --- | --- | --- | --- | --- |\n");
  for (const Signals signals : {Signals::kSteps, Signals::kCollectives}) {
    uint64_t seed = first_seed;
    for (const testing::Scenario& scenario : testing::kScenarios) {
      const uint64_t count =
          scenario.expected == jobs::Verdict::kStraggler ? trials : (trials + 2) / 3;
      testing::Tally tally;
      for (uint64_t i = 0; i < count; ++i) testing::run_trial(scenario, signals, seed++, tally);
      fmt::print("| {} | {} | {} | {} | {} | {} | {} s, {} s | {:.3f} | {:.0f} ms |\n",
                 signals == Signals::kSteps ? "steps" : "collectives", scenario.name, count,
                 tally.right, tally.false_accusations, tally.named_after_s.size(),
                 jobs::median_of(tally.named_after_s), jobs::quantile_of(tally.named_after_s, 1),
                 jobs::median_of(tally.slowdowns), jobs::median_of(tally.ticks_s) * 1e3);
      std::fflush(stdout);
    }
  }
}
