#include <random>
#include <set>

#include <gmock/gmock.h>

#include "analyzer/recovery/duty.h"
#include "collector/cluster/succession.h"
#include "collector/fleet/duty.h"
#include "collector/store/report_keys.h"
#include "tests/support/scratch.h"

namespace fabricscope::collector {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::kStart;
using ::testing::Optional;

TEST(Succession, AnOwnerThatSignsIsLeftAloneWhateverItsClockSays) {
  Succession succession;
  for (int look = 0; look < 60; ++look) {
    const std::vector<Member> members = {{3, 1, "a", kStart - 24h + look / 4 * 1us}, {0, 2, "b"}};
    ASSERT_EQ(succession.look(members), std::nullopt) << look;
  }
}

TEST(Succession, ASilentOwnerIsSucceededAfterFiveLooksInARow) {
  Succession succession;
  const std::vector<Member> members = {{3, 1, "a", kStart}};
  for (int look = 0; look < 5; ++look) ASSERT_EQ(succession.look(members), std::nullopt);
  succession.on_failure();
  for (int look = 0; look < 4; ++look) ASSERT_EQ(succession.look(members), std::nullopt);
  EXPECT_EQ(succession.look(members), 4U);
}

TEST(Succession, NobodyWaitsForAnOwnerThatHasLeftOrNeverWas) {
  EXPECT_EQ(Succession().look(std::vector<Member>{{0, 1, "a", kStart}}), 1U);
  std::vector<Member> members = {{3, 1, "a", kStart, true}, {2, 7, "dead", kStart}};
  EXPECT_EQ(Succession().look(members), 4U);
  members.insert(members.begin(), {3, 2, "the winner", kStart});
  EXPECT_EQ(Succession().look(members), std::nullopt);
}

TEST(Succession, WarnsOfTheVanishedAndTheFastButNotOfTheRestartedOrStopped) {
  const std::vector<Member> members = {{2, 1, "restarted", kStart - 1min},
                                       {0, 2, "restarted", kStart},
                                       {0, 3, "stopped", kStart - 1min, true},
                                       {0, 4, "vanished", kStart - 1min},
                                       {0, 5, "fast", kStart + 3s}};
  EXPECT_THAT(warnings_of(kStart, members),
              ElementsAre(HasSubstr("fast is ahead"), HasSubstr("vanished last wrote")));
  EXPECT_EQ(count_live(kStart, members), 2U);
}

TEST(ReportKeys, AgreeWithASetInAnyOrderAndAcrossRestarts) {
  std::minstd_rand random(1);
  ReportKeys keys;
  std::set<std::tuple<uint64_t, uint64_t>> seen;
  for (int step = 0; step < 2000; ++step) {
    const uint64_t epoch = random() % 20;
    const uint64_t sequence = 1 + random() % 60;
    ASSERT_EQ(keys.add(kStart, "a", epoch, sequence), seen.emplace(epoch, sequence).second);
    if (step % 50 != 0) continue;
    stored::LogMarks marks;
    std::exchange(keys, {}).write(marks);
    keys.read(marks);
  }
}

TEST(ReportKeys, StayBoundedByClosingTheOldestHoles) {
  ReportKeys keys;
  for (uint64_t sequence = 1; sequence < 1000; sequence += 2) keys.add(kStart, "a", 1, sequence);
  stored::LogMarks marks;
  keys.write(marks);
  EXPECT_EQ(marks.delivered(0).ranges_size(), 2 * ReportKeys::kMostRanges);
  EXPECT_FALSE(keys.add(kStart, "a", 1, 2));
  EXPECT_TRUE(keys.add(kStart, "a", 1, 998));
}

TEST(ReportKeys, KeepFewEpochsOfAnAgentThatKeepsCrashing) {
  ReportKeys keys;
  const auto epochs = [&] {
    stored::LogMarks marks;
    keys.write(marks);
    return static_cast<size_t>(marks.delivered_size());
  };
  keys.add(kStart, "steady", 1, 1);
  for (int epoch = 1; epoch <= 1100; ++epoch) keys.add(kStart + epoch * 1s, "a", epoch, 1);
  EXPECT_EQ(epochs(), 1 + ReportKeys::kMostEpochs);
  EXPECT_FALSE(keys.add(kStart + 1h, "a", 100, 1));
  keys.add(kStart + 48h, "a", 2000, 1);
  EXPECT_EQ(epochs(), 1 + ReportKeys::kUsualEpochs);
  EXPECT_FALSE(keys.add(kStart + 48h, "a", 1100, 1));
  EXPECT_FALSE(keys.add(kStart + 48h, "steady", 1, 1));
}

wire::Candidate candidate(const std::string& id, int64_t started_us = 1) {
  wire::Candidate it;
  it.set_id(id);
  it.set_name("host-" + id);
  it.set_started_us(started_us);
  return it;
}

constexpr recovery::Duty::Instant kAsked(1h);

TEST(Duty, TheHolderDoubtsItBeforeAnotherCanHaveIt) {
  recovery::Duty first(candidate("a"), {});
  recovery::Duty second(candidate("b"), {});
  EXPECT_TRUE(first.doubt(kAsked));
  wire::Duty duty = settle_duty(kStart, 0s, {}, first.own());
  EXPECT_EQ(first.hear(kAsked, duty), std::nullopt);
  EXPECT_FALSE(first.doubt(kAsked));
  for (Duration since = 0s; since < 40s; since += 1s) {
    second.hear(kAsked + since, settle_duty(kStart + since, since, duty, second.own()));
    EXPECT_EQ(second.holds(), since >= 30s);
    EXPECT_TRUE(first.doubt(kAsked + since) || second.doubt(kAsked + since));
    EXPECT_EQ(second.stands_by().has_value(), !second.holds());
  }
}

TEST(Duty, ATakeoverIsToldOnceWithWhatTheOtherHadInHand) {
  wire::Candidate busy = candidate("a");
  busy.add_in_hand("a tripped breaker");
  wire::Duty duty = settle_duty(kStart, 0s, {}, busy);
  duty = settle_duty(kStart + 1min, 1min, duty, candidate("b"));
  recovery::Duty second(candidate("b"), {});
  EXPECT_THAT(second.hear(kAsked, duty),
              Optional(HasSubstr("host-a, which when last heard had a tripped breaker")));
  EXPECT_EQ(second.hear(kAsked, duty), std::nullopt);

  recovery::Duty restarted(candidate("b", 2), second.known());
  EXPECT_EQ(restarted.hear(kAsked, settle_duty(kStart + 1h, 1h, duty, restarted.own())),
            std::nullopt);
  EXPECT_TRUE(restarted.holds());
}

TEST(Duty, AStandbyThatFindsTheCollectorsBookEmptyHasStillTakenOver) {
  const wire::Duty lost = settle_duty(kStart, 0s, {}, candidate("a"));
  for (const char* id : {"a", "b"}) {
    recovery::Duty analyzer(candidate(id), lost);
    const auto taken = analyzer.hear(kAsked, settle_duty(kStart + 1h, 0s, {}, analyzer.own()));
    EXPECT_EQ(taken.has_value(), id == std::string("b"));
  }
}

TEST(Duty, ACopyOfItsFolderOnAnotherHostIsAnotherAnalyzer) {
  const wire::Duty duty = settle_duty(kStart, 0s, {}, candidate("a"));
  wire::Candidate elsewhere = candidate("a", 2);
  elsewhere.set_name("elsewhere:7411");
  recovery::Duty copy(elsewhere, duty);
  copy.hear(kAsked, settle_duty(kStart + 1s, 1s, duty, elsewhere));
  EXPECT_TRUE(copy.stands_by());
  EXPECT_TRUE(copy.hear(kAsked, settle_duty(kStart + 1min, 1min, duty, elsewhere)));
  EXPECT_TRUE(copy.holds());
}

TEST(Duty, OfTwoCopiesOfOneFolderOnlyTheLaterActs) {
  recovery::Duty early(candidate("a", 1), {});
  recovery::Duty late(candidate("a", 2), {});
  wire::Duty duty;
  for (recovery::Duty* it : {&early, &late, &early, &late})
    it->hear(kAsked, duty = settle_duty(kStart, 1s, duty, it->own()));
  EXPECT_FALSE(early.holds());
  EXPECT_TRUE(late.holds());
}

}  // namespace
}  // namespace fabricscope::collector
