// How surely and how soon CollectiveTimings names one slow rank among 16,384.
// Usage: straggler_bench [FIRST_SEED [TRIALS]]

#include <array>

#include <fmt/core.h>

#include "analyzer/jobs/stragglers/collective_timings.h"
#include "analyzer/jobs/stragglers/quantile.h"
#include "common/base/text.h"
#include "tests/jobs/model_job.h"

namespace fabricscope::testing {
namespace {

using jobs::Verdict;

constexpr uint32_t kHosts = 2048;
constexpr uint32_t kGpus = 8;
constexpr double kOnsetS = 8;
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
};

// Each host sends what it has once a second, at a moment of its own; no host's clock is read.
class Agents {
 public:
  explicit Agents(std::mt19937_64& random) : phases_(kHosts + 1) {
    for (int64_t& phase : phases_) phase = static_cast<int64_t>(random() % kTicks);
  }
  void report(const jobs::CompletedOperation& operation, Time end) {
    const int64_t tick = end.time_since_epoch() / kTick + 1;
    due_[tick + (phases_[operation.host] + kTicks - tick % kTicks) % kTicks].push_back(operation);
  }
  void deliver(Time until, jobs::CollectiveTimings& timings) {
    for (; !due_.empty() && Time(due_.begin()->first * kTick) <= until; due_.erase(due_.begin())) {
      for (const auto& it : due_.begin()->second)
        timings.add(it, Time(due_.begin()->first * kTick));
    }
  }

 private:
  static constexpr int64_t kTicks = 20;
  static constexpr Duration kTick = 50ms;
  std::vector<int64_t> phases_;
  std::map<int64_t, std::vector<jobs::CompletedOperation>> due_;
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

void run_trial(const Scenario& scenario, uint64_t seed, Tally& tally) {
  std::mt19937_64 random(seed);
  ModelJob::Shape shape{
      .hosts = kHosts, .gpus = kGpus, .layers = 4, .work_spread = scenario.work_spread};
  const auto rank = static_cast<uint32_t>(random() % (size_t{kHosts} * kGpus));
  const bool straggles = scenario.expected == Verdict::kStraggler;
  const double pace = straggles ? pace_for_tenth(ModelJob(shape, seed), rank) : 1;
  shape.pauses = 0.1 / (kHosts * kGpus);
  shape.loss = std::array{0.0, 0.02, 0.1, 0.2}[seed % 4];
  ModelJob job(shape, seed);
  Agents agents(random);
  jobs::CollectiveTimings timings;
  const auto step = [&] {
    job.step([&](const auto& operation, Time end) { agents.report(operation, end); });
  };
  while (job.elapsed_s() < kOnsetS) step();
  const double onset_s = job.elapsed_s();
  if (straggles) job.pace[rank] = pace;
  if (scenario.expected == Verdict::kSlowNetwork) job.stretch[kHosts + rank % kGpus] = 2;
  jobs::TimingVerdict verdict;
  bool named = false;
  bool wronged = false;
  for (int second = 1; second <= kDeadlineS; ++second) {
    while (job.elapsed_s() < onset_s + second + 1) step();
    const Time now(from_seconds(onset_s + second));
    agents.deliver(now, timings);
    verdict = timings.verdict(now);
    if (verdict.verdict() != Verdict::kStraggler) continue;
    for (const auto& late : verdict.late) {
      const bool guilty = straggles && late.process == rank;
      if (guilty && !named) tally.named_after_s.push_back(second);
      (guilty ? named : wronged) = true;
    }
  }
  tally.right += verdict.verdict() == scenario.expected ? 1 : 0;
  tally.false_accusations += wronged ? 1 : 0;
  if (verdict.slowdown) tally.slowdowns.push_back(*verdict.slowdown);
}

}  // namespace
}  // namespace fabricscope::testing

int main(int argc, char** argv) {
  using namespace fabricscope;
  const uint64_t first_seed = parse_number<uint64_t>(argc > 1 ? argv[1] : "").value_or(1000);
  const uint64_t trials = parse_number<uint64_t>(argc > 2 ? argv[2] : "").value_or(100);
  fmt::print(
      "| Job | Trials | Right at 15 s | Sound rank named | Slow rank named | Median, worst delay | "
      "Median slowdown |\n"
      "| --- | --- | --- | --- | --- | --- | --- |\n");
  uint64_t seed = first_seed;
  for (const testing::Scenario& scenario : testing::kScenarios) {
    const uint64_t count =
        scenario.expected == jobs::Verdict::kStraggler ? trials : (trials + 2) / 3;
    testing::Tally tally;
    for (uint64_t i = 0; i < count; ++i) testing::run_trial(scenario, seed++, tally);
    fmt::print("| {} | {} | {} | {} | {} | {} s, {} s | {:.3f} |\n", scenario.name, count,
               tally.right, tally.false_accusations, tally.named_after_s.size(),
               jobs::median_of(tally.named_after_s), jobs::quantile_of(tally.named_after_s, 1),
               jobs::median_of(tally.slowdowns));
    std::fflush(stdout);
  }
}
