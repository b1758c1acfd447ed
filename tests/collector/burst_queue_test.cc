#include "collector/burst_queue.h"

#include "tests/support/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::collector {
namespace {

class BurstBudget : public ::testing::Test {
 protected:
  Flow flow(size_t src, size_t dst) const {
    return Flow::between(FlowId{1}, topology.nics()[src], topology.nics()[dst], 1, 1);
  }

  uint32_t grant(size_t src, size_t dst, uint32_t probes) {
    queue.add(now, flow(src, dst), probes);
    const auto bursts = queue.take(now, topology.owner(topology.nics()[src]));
    return bursts.empty() ? 0 : bursts.front().probes();
  }

  Topology topology = testing::make_topology({.hosts = 16, .rails = 1});
  BurstQueue queue{topology, {}};
  Time now = testing::kStart;
};

TEST_F(BurstBudget, ANicSendsAndAnswersAThousandASecond) {
  EXPECT_EQ(grant(0, 1, 700), 700U);
  EXPECT_EQ(grant(0, 2, 700), 300U);
  EXPECT_EQ(grant(3, 1, UINT32_MAX), 300U);
  EXPECT_EQ(grant(1, 0, 1000), 1000U) << "sending and answering have a budget each";
  EXPECT_EQ(queue.totals().granted, 2300U);
  EXPECT_EQ(queue.totals().clipped, uint64_t{UINT32_MAX} + 100);
}

TEST_F(BurstBudget, TheFabricHasATenthOfItsRoutineRateOrFiveNicsWorth) {
  queue.set_active_nics(16);
  for (size_t nic = 0; nic < 5; ++nic) EXPECT_EQ(grant(nic, nic + 8, 1000), 1000U);
  EXPECT_EQ(grant(5, 13, 1000), 0U);
  queue.set_active_nics(131'072);
  EXPECT_EQ(queue.rate(), 655'360U);
  EXPECT_EQ(BurstQueue(topology, {.burst_rate_per_nic = 40}).rate(), 200U);
}

TEST_F(BurstBudget, ARateOfZeroGrantsNothing) {
  BurstQueue off(topology, {.burst_rate_per_nic = 0});
  off.set_active_nics(131'072);
  EXPECT_EQ(off.rate(), 0U);
  EXPECT_FALSE(off.add(now, flow(0, 1), 1));
}

TEST_F(BurstBudget, EarlyRequestsGetTheirShareOfTheSecond) {
  grant(0, 1, 1000);
  for (const Duration gap : {950ms, 100ms}) {
    for (int request = 0; request < 10; ++request) {
      now += gap;
      queue.expire(now);
      EXPECT_NEAR(grant(0, 1, 1000), 1000 * to_seconds(gap), 2);
    }
  }
}

TEST_F(BurstBudget, BurstsThatNobodyComesForLapse) {
  queue.add(now, flow(0, 1), 10);
  queue.add(now + 500ms, flow(0, 1), 20);
  const auto bursts = queue.take(now + 1s, topology.owner(topology.nics()[0]));
  ASSERT_EQ(bursts.size(), 1U);
  EXPECT_EQ(bursts[0].probes(), 20U);
  queue.add(now + 1s, flow(0, 1), 5);
  queue.expire(now + 2s);
  EXPECT_EQ(queue.totals().lapsed, 15U);
}

}  // namespace
}  // namespace fabricscope::collector
