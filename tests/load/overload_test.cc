#include "collector/overload.h"

#include <gmock/gmock.h>

#include "collector/collector.h"
#include "common/counters/vocabulary.h"
#include "tests/load/model_agent.h"
#include "tests/sim/fabrics.h"

namespace fabricscope::collector {
namespace {

using Verdict = Overload::Verdict;

constexpr Time kBeginning = from_micros(1'800'000'000'000'000);

TEST(Overload, OneLongPauseShedsNothing) {
  Overload overload;
  overload.on_delay(kBeginning, 20s);
  overload.on_delay(kBeginning + 4s, 4s);
  EXPECT_EQ(overload.admit("gpu-01", 4000, false), Verdict::kTake);
}

TEST(Overload, AStandingDelayShedsHealthyReportsUntilItEnds) {
  Overload overload;
  for (Duration after{}; after <= 3s; after += 500ms) overload.on_delay(kBeginning + after, 400ms);
  EXPECT_EQ(overload.admit("gpu-01", 4000, false), Verdict::kShed);
  EXPECT_EQ(overload.admit("gpu-02", 4000, true), Verdict::kTake);
  overload.on_delay(kBeginning + 4s, 1ms);
  EXPECT_EQ(overload.admit("gpu-01", 4000, false), Verdict::kTake);
}

TEST(Overload, PendingCommitsTurnAwayHealthyReportsFirstAndTroubleLast) {
  Overload overload;
  int agent = 0;
  const auto taken = [&](bool is_trouble) {
    int count = 0;
    while (overload.admit(std::to_string(++agent), 1 << 20, is_trouble) == Verdict::kTake) ++count;
    return count;
  };
  EXPECT_EQ(taken(false), 16);
  EXPECT_EQ(taken(true), 32);
  EXPECT_EQ(overload.admit("gpu-01", 1, true), Verdict::kFull);
  overload.on_commit();
  EXPECT_EQ(taken(false), 16);
}

TEST(Overload, OneAgentCannotFillTheCommit) {
  Overload overload;
  EXPECT_EQ(overload.admit("gpu-01", 8 << 20, true), Verdict::kTake);
  EXPECT_EQ(overload.admit("gpu-01", 8 << 20, true), Verdict::kFlooding);
  EXPECT_EQ(overload.admit("gpu-02", 4000, false), Verdict::kTake);
}

TEST(Overload, LossAndErrorCountsAreTroubleAndTrafficIsNot) {
  wire::ReportBatch healthy;
  healthy.add_reports()->add_troubles()->set_late(1);
  healthy.add_reports()->add_counters()->add_ports()->add_keys(MetricKey(Metric::RX_BYTES).code());
  EXPECT_FALSE(has_trouble(healthy));
  wire::ReportBatch lossy = healthy;
  lossy.add_reports()->add_troubles()->add_lost();
  EXPECT_TRUE(has_trouble(lossy));
  healthy.add_reports()->add_counters()->add_ports()->add_keys(
      MetricKey(Metric::RX_CRC_ERRORS).code());
  EXPECT_TRUE(has_trouble(healthy));
}

TEST(Overload, AShedAgentIsKeptAndLoggedAsHeard) {
  const Topology topology = sim::build({.nics = 16});
  load::ModelFabric fabric(topology, {});
  Collector collector(topology, {}, {}, 1);
  for (const DeviceId host : {DeviceId{0}, DeviceId{1}})
    ASSERT_TRUE(
        collector.enrol(kBeginning, load::ModelAgent(fabric, host, kBeginning).registration()));
  wire::ReportBatch batch;
  batch.add_reports()->set_agent("gpu-01");
  Time heard = kBeginning;
  for (Time now = kBeginning; now < kBeginning + 2min; now += 1s) {
    if ((now - kBeginning) % 9s == 0s) collector.on_shed(now, batch);
    collector.tick(now);
    for (const wire::Record& it : collector.take_records()) {
      EXPECT_FALSE(it.has_report());
      if (it.agent().registration().agent() == "gpu-01")
        heard = from_micros(it.agent().last_heard_us());
    }
    ASSERT_LE(now - heard, 20s);
  }
  EXPECT_TRUE(collector.registry().agents().at("gpu-01").active);
  EXPECT_FALSE(collector.registry().agents().at("gpu-02").active);
}

// Of hosts with one NIC each.
class StartingFleet {
 public:
  explicit StartingFleet(uint32_t hosts)
      : topology_(sim::build({.nics = hosts, .nics_per_host = 1})) {}

  size_t planned_after(int seconds, int hosts_a_second) {
    for (; seconds > 0; --seconds, now_ += 1s) {
      for (int more = 0; more < hosts_a_second; ++more) {
        const load::ModelAgent agent(fabric_, DeviceId{started_++}, now_);
        EXPECT_TRUE(collector_.enrol(now_, agent.registration()));
      }
      collector_.tick(now_);
    }
    return collector_.planner().pool().size();
  }

  // After that all hosts must be heard anew.
  void stall_for(Duration duration) {
    now_ += duration;
    started_ = 0;
  }

 private:
  Topology topology_;
  load::ModelFabric fabric_{topology_, {}};
  Collector collector_{topology_, {.flows_per_nic = 2}, {}, 1};
  Time now_ = kBeginning;
  uint32_t started_ = 0;
};

TEST(Overload, AFleetThatPoursInIsPlannedForInWaves) {
  StartingFleet fleet(1000);
  EXPECT_EQ(fleet.planned_after(30, 20), 20);
  EXPECT_EQ(fleet.planned_after(5, 20), 620);
  EXPECT_EQ(fleet.planned_after(1, 0), 700);
  EXPECT_EQ(fleet.planned_after(1, 3), 703);
}

TEST(Overload, TheLastOfAFleetThatIsComingBackAreNotGivenUp) {
  for (const int hosts_a_second : {20, 10}) {
    StartingFleet fleet(1400);
    fleet.planned_after(1, 1400);
    ASSERT_EQ(fleet.planned_after(1, 0), 1400);
    fleet.stall_for(100s);
    // A trickle is no queue.
    EXPECT_EQ(fleet.planned_after(65, hosts_a_second) == 1400, hosts_a_second == 20);
  }
}

TEST(Overload, ALargeFleetIsWaitedForThroughALullButNotForEver) {
  StartingFleet fleet(1200);
  EXPECT_EQ(fleet.planned_after(2, 20), 20);
  EXPECT_EQ(fleet.planned_after(28, 0), 20);
  EXPECT_EQ(fleet.planned_after(1, 0), 40);
  EXPECT_EQ(fleet.planned_after(1, 1160), 40);
  EXPECT_EQ(fleet.planned_after(1, 0), 1200);
}

}  // namespace
}  // namespace fabricscope::collector
