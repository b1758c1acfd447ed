// A queue that would be waited out is named at once if it holds up a job, and only then.
#include <gmock/gmock.h>

#include "analyzer/live_jobs/job_book.h"
#include "tests/sim/simulation.h"

namespace fabricscope::sim {
namespace {

class QueueBesideAJob : public ::testing::Test {
 protected:
  QueueBesideAJob() {
    sim.warm_up();
    train_for(40, 20ms);
  }

  // Two steps a second, on all hosts but the last two.
  void train_for(int seconds, Duration transfer) {
    constexpr uint32_t kRanks = 6;
    for (int second = 0; second < seconds; ++second, step_ += 2) {
      sim.run_for(1s);
      for (uint32_t rank = 0; rank < kRanks; ++rank) {
        wire::JobReport report;
        report.set_agent(fmt::format("gpu-{:02}", rank + 1));
        report.set_at_us(to_micros(sim.now()));
        report.set_sent_at_us(report.at_us());
        wire::ProcessReport& process = *report.add_processes();
        process.set_job("train");
        process.set_pid(100);
        process.set_rank(rank);
        wire::Timings& timings = *process.add_timings();
        timings.set_type("step");
        timings.set_rank(rank);
        timings.set_ranks(kRanks);
        for (const bool first : {true, false}) {
          timings.add_sequences(first ? step_ : 1);
          timings.add_bytes(0);
          timings.add_durations_us(transfer / 1us);
          timings.add_ages_ms(first ? 500 : 0);
          timings.add_step_us((200ms + transfer) / 1us);
        }
        sim.report_jobs(report);
      }
    }
  }

  std::vector<std::string> queues() const {
    std::vector<std::string> verdicts = sim.verdicts();
    std::erase_if(verdicts, [](const std::string& it) { return !it.starts_with("latency"); });
    return verdicts;
  }

  bool job_is_slow() const {
    return !sim.engine().evidence().jobs().jobs().at("train").slow_hosts.empty();
  }

  Simulation sim{
      {.fabric = {.shape = Shape::kRailOptimized, .nics = 32, .nics_per_host = 4, .radix = 8},
       .seed = 5}};

 private:
  int64_t step_ = 0;
};

TEST_F(QueueBesideAJob, IsNamedAtOnceIfTheJobsTransfersSlowDown) {
  const Place uplink = sim.link("leaf-0:swp6");
  sim.inject({.kind = FaultKind::kLatency, .at = uplink, .delay = 400us});
  train_for(25, 300ms);
  EXPECT_THAT(queues(), ::testing::ElementsAre("latency " + sim.name(uplink)));
}

TEST_F(QueueBesideAJob, IsWaitedOutIfTheJobKeepsItsPace) {
  sim.inject({.kind = FaultKind::kLatency, .at = sim.link("leaf-0:swp6"), .delay = 400us});
  train_for(40, 20ms);
  EXPECT_THAT(queues(), ::testing::IsEmpty());
}

TEST_F(QueueBesideAJob, IsWaitedOutIfItIsOnTheWayToAnotherHost) {
  sim.inject({.kind = FaultKind::kLatency, .at = sim.cable("gpu-08:eth0"), .delay = 400us});
  train_for(40, 300ms);
  EXPECT_TRUE(job_is_slow());
  EXPECT_THAT(queues(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace fabricscope::sim
