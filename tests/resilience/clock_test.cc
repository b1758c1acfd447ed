#include "agent/delivery/backoff.h"
#include "agent/probe/flow_prober.h"
#include "common/base/trusted_time.h"
#include "tests/support/scratch.h"

namespace fabricscope {
namespace {

using agent::Backoff;
using testing::kStart;

class Jumps : public ::testing::Test {
 protected:
  // How far the held clock is from the time as it would be with no jump.
  Duration error_after(Duration passed) {
    uptime += passed;
    return clock.read(reading()) - (kStart + uptime);
  }
  HeldClock::Reading reading() const { return {kStart + uptime + jumped, uptime}; }

  Duration uptime{};
  Duration jumped{};
  HeldClock clock{reading()};
};

TEST_F(Jumps, ThatAreTakenBackLeaveOnlyTheirCount) {
  jumped = 9000h;
  EXPECT_EQ(error_after(1h), 0s);
  clock.confirm(reading(), kStart + uptime + 2min);
  EXPECT_EQ(error_after(1h), 0s);
  EXPECT_TRUE(clock.state().in_doubt);
  EXPECT_EQ(clock.state().wall_lead, 9000h);
  jumped = {};
  EXPECT_EQ(error_after(48h), 0s);
  EXPECT_FALSE(clock.state().in_doubt);
  EXPECT_EQ(clock.state().jumps_forward, 1U);
  EXPECT_EQ(clock.state().jumps_back, 1U);
}

TEST_F(Jumps, AreFollowedOnceOthersConfirmThem) {
  jumped = -1h;
  clock.confirm(reading(), kStart - 59min);
  EXPECT_EQ(error_after(1s), -1h);
  EXPECT_FALSE(clock.state().in_doubt);
}

TEST_F(Jumps, AreFollowedOnceTheyHaveLastedADay) {
  jumped = 1h;
  EXPECT_EQ(error_after(1s), 0s);
  EXPECT_EQ(error_after(23h), 0s);
  EXPECT_EQ(error_after(1h), 1h);
}

TEST_F(Jumps, ThatAreSmallAreMadeUpGraduallyHoweverOftenItIsRead) {
  jumped = -1s;
  for (int reads = 0; reads < 10'000; ++reads) error_after(100us);
  EXPECT_EQ(error_after(0s), -1ms);
  EXPECT_EQ(error_after(1h), -1s);
  EXPECT_FALSE(clock.state().in_doubt);
}

TEST(LogClock, StepsForwardButNeverBack) {
  const Time logged = trusted_time() + 24h;
  LogClock clock(logged);
  EXPECT_EQ(clock.follow(trusted_time()), 0s);
  EXPECT_GE(clock.now(), logged);
  EXPECT_GT(clock.follow(logged + 2h), 1h);
  EXPECT_GE(clock.now(), logged + 2h);
}

TEST(RoundTrip, IsNotSampledAcrossAJumpOfTheStampsClock) {
  for (const int64_t jump_ns : {int64_t{0}, int64_t{3'600'000'000'000}}) {
    agent::FlowProber prober(500ms, 1);
    prober.start_probe(kStart);
    prober.on_sent(1, {1'000, 1'000});
    prober.on_answer(kStart, {.sequence = 1}, {9'000 + jump_ns, 9'000 + jump_ns});
    prober.start_probe(kStart + 1s);
    prober.on_answer(kStart + 1s, {.sequence = 2, .turnaround_sequence = 1}, {});
    const agent::FlowResults results = prober.take_results();
    EXPECT_EQ(results.delivered.at(0), 2U);
    EXPECT_EQ(results.network_rtt_ns.size(), jump_ns == 0 ? 1U : 0U);
  }
}

struct Return {
  Duration last{};
  int busiest_second = 0;
};

// Every agent loses its connection in the same moment, and dials until the collector is back.
Return after_outage(uint32_t agents, Duration outage) {
  std::mt19937 seeds(1);
  Return all;
  std::map<int64_t, int> by_second;
  for (uint32_t agent = 0; agent < agents; ++agent) {
    Backoff backoff(agents, static_cast<uint32_t>(seeds()));
    Time now = kStart;
    while (now <= kStart + outage) now += backoff.after_failure(now);
    const Duration late = now - (kStart + outage);
    all = {std::max(all.last, late), std::max(all.busiest_second, ++by_second[late / 1s])};
  }
  return all;
}

TEST(Backoff, SpreadsALargeFleetAndBringsASmallOneStraightBack) {
  for (const Duration outage : {0s, 5s, 19s, 300s}) {
    const Return large = after_outage(16'384, outage);
    EXPECT_LE(large.last, 20s);
    EXPECT_LT(large.busiest_second, 1750) << outage.count();
    EXPECT_LE(after_outage(16, outage).last, 4s);
  }
}

TEST(Backoff, WidensWhileAFleetOfUnknownSizeGetsNoAnswer) {
  const uint32_t unknown = 0;
  Backoff backoff(unknown);
  Time now = kStart;
  while (now < kStart + 2min) now += backoff.after_failure(now);
  EXPECT_GE(backoff.after_failure(now), 10s);
  backoff.on_success();
  EXPECT_LE(backoff.after_failure(now), 250ms);
}

TEST(Backoff, RestsAsLongAsItIsAskedToButNotUntilItIsCalledSilent) {
  const uint32_t agents = 4;
  Backoff backoff(agents);
  EXPECT_GE(backoff.after_being_put_off(7s), 7s);
  EXPECT_LE(backoff.after_being_put_off(1h), 25s);
}

}  // namespace
}  // namespace fabricscope
