#include "agent/probe/burst_pacer.h"

#include <map>

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

class Pacing : public ::testing::Test {
 protected:
  void add(const std::vector<BurstPacer::Burst>& bursts) { pacer.add(now, bursts); }

  // Probes by flow.
  std::map<uint64_t, int> run_for(Duration duration) {
    std::map<uint64_t, int> sent;
    for (const Time end = now + duration; now < end;) {
      now += 4ms;
      const auto due = pacer.take_due(now - 1us);
      largest_batch = std::max(largest_batch, due.size());
      for (const FlowId flow : due) ++sent[number(flow)];
    }
    return sent;
  }

  Time now = testing::kStart;
  BurstPacer pacer;
  size_t largest_batch = 0;
};

TEST_F(Pacing, EachFlowsProbesAreSpreadOverTheSecond) {
  add({{FlowId{1}, 800}, {FlowId{2}, 200}});
  for (int tenth = 0; tenth < 10; ++tenth) {
    EXPECT_THAT(run_for(100ms), ElementsAre(Pair(1, 80), Pair(2, 20)));
  }
  EXPECT_EQ(largest_batch, 4U);
  EXPECT_FALSE(pacer.active());
  EXPECT_THAT(run_for(1s), IsEmpty());
}

TEST_F(Pacing, OverlappingBurstsNeverExceedTheNicsRate) {
  add({{FlowId{1}, UINT32_MAX}});
  EXPECT_THAT(run_for(500ms), ElementsAre(Pair(1, 500)));
  add({{FlowId{2}, 400}, {FlowId{3}, 400}});
  EXPECT_THAT(run_for(2s), ElementsAre(Pair(1, 500), Pair(2, 400), Pair(3, 100)));
  EXPECT_EQ(largest_batch, 4U);
}

TEST_F(Pacing, WhatAStallMissesIsSkipped) {
  add({{FlowId{1}, 1000}});
  now += 600ms;
  EXPECT_THAT(run_for(1s), ElementsAre(Pair(1, 420)));
  EXPECT_EQ(largest_batch, BurstPacer::kMostAtOnce);
}

TEST_F(Pacing, ItSaysWhenTheNextProbeIsDue) {
  EXPECT_EQ(pacer.next_wakeup(), Time::max());
  add({{FlowId{1}, 3}});
  for (int probe = 0; probe < 3; ++probe) {
    EXPECT_EQ(pacer.take_due(pacer.next_wakeup()).size(), 1U);
  }
  EXPECT_FALSE(pacer.active());
}

}  // namespace
}  // namespace fabricscope::agent
