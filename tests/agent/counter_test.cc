#include "agent/counters/counter.h"

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

constexpr uint64_t kTwoTo32 = uint64_t{1} << 32;

// A counter on a 400 Gb/s port that is read every 10 s.
class WatchedCounter {
 public:
  WatchedCounter(Metric::Id metric, uint64_t first, Register kept_in = {})
      : count_{metric, first, kept_in}, counter_(context.now, count_) {}

  std::optional<uint64_t> reads(uint64_t value) {
    context.now += 10s;
    count_.value = value;
    return counter_.advance(count_, context);
  }
  void moves_to(Register kept_in) { count_.kept_in = kept_in; }
  const Counter* operator->() const { return &counter_; }

  Counter::Context context{.now = testing::kStart, .speed_gbps = 400};

 private:
  RawCount count_;
  Counter counter_;
};

TEST(Counter, IsExactBeyondWhatADoubleHolds) {
  for (const uint64_t start : {(uint64_t{1} << 53) + 1, UINT64_MAX - 4}) {
    WatchedCounter bytes(Metric::RX_BYTES, start);
    EXPECT_EQ(bytes.reads(start + 1), 1U);
    EXPECT_EQ(bytes.reads(start + 1), 0U);
    EXPECT_EQ(bytes.reads(start + 4), 3U);
    EXPECT_EQ(bytes->total(), start + 4);
  }
}

TEST(Counter, FollowsA32BitWrap) {
  WatchedCounter errors(Metric::RX_ERRORS, kTwoTo32 - 10, {.wraps = true});
  EXPECT_EQ(errors.reads(5), 15U);
  EXPECT_EQ(errors.reads(6), 1U);
  EXPECT_EQ(errors->total(), kTwoTo32 + 6);
}

TEST(Counter, BelievesALargeWrapOnlyAtTheRateItHad) {
  WatchedCounter busy(Metric::TX_DISCARDS, kTwoTo32 - 150'000'000, {.wraps = true});
  EXPECT_EQ(busy.reads(kTwoTo32 - 50'000'000), 100'000'000U);
  EXPECT_EQ(busy.reads(60'000'000), 110'000'000U);

  WatchedCounter cleared(Metric::TX_DISCARDS, kTwoTo32 - 50'000'010, {.wraps = true});
  EXPECT_EQ(cleared.reads(kTwoTo32 - 50'000'000), 10U);
  EXPECT_EQ(cleared.reads(3), std::nullopt);
  EXPECT_EQ(cleared.reads(7), 4U);
}

TEST(Counter, DoesNotWrapWhenItsNeighboursWereCleared) {
  WatchedCounter errors(Metric::RX_ERRORS, kTwoTo32 - 10, {.wraps = true});
  errors.context.may_wrap = false;
  EXPECT_EQ(errors.reads(5), std::nullopt);
}

TEST(Counter, DoesNotWrapOnceSeenBeyond32Bits) {
  WatchedCounter errors(Metric::RX_ERRORS, kTwoTo32 - 10, {.wraps = true});
  EXPECT_EQ(errors.reads(kTwoTo32 + 10), 20U);
  EXPECT_TRUE(errors->goes_back_to({Metric::RX_ERRORS, 15, {.wraps = true}}));
  EXPECT_EQ(errors.reads(15), std::nullopt);
}

TEST(Counter, A64BitDecreaseIsAReset) {
  for (const uint64_t before : {uint64_t{1000}, kTwoTo32 - 1, UINT64_MAX - 1}) {
    WatchedCounter bytes(Metric::RX_BYTES, before);
    EXPECT_TRUE(bytes->goes_back_to({Metric::RX_BYTES, 20}));
    EXPECT_EQ(bytes.reads(20), std::nullopt);
    EXPECT_EQ(bytes->total(), before);
    EXPECT_EQ(bytes.reads(21), 1U);
  }
}

TEST(Counter, ReadingZeroOnceInventsNoErrors) {
  for (const bool wraps : {false, true}) {
    WatchedCounter errors(Metric::RX_CRC_ERRORS, kTwoTo32 - 100, {.wraps = wraps});
    EXPECT_EQ(errors.reads(0), std::nullopt);
    EXPECT_EQ(errors.reads(0), 0U);
    EXPECT_EQ(errors.reads(kTwoTo32 - 98), 2U);
    EXPECT_EQ(errors->total(), kTwoTo32 - 98);
  }
}

TEST(Counter, ReadingZeroOnceDoesNotDoubleTheLoad) {
  WatchedCounter bytes(Metric::TX_BYTES, 5000);
  EXPECT_EQ(bytes.reads(0), std::nullopt);
  EXPECT_EQ(bytes.reads(5200), std::nullopt);
  EXPECT_EQ(bytes.reads(5300), 100U);
  EXPECT_EQ(bytes->total(), 5300U);
}

TEST(Counter, AZeroFromADeviceThatIsNotReadyInventsNothing) {
  WatchedCounter errors(Metric::RX_CRC_ERRORS, 9000);
  errors.context.broken = true;
  EXPECT_EQ(errors.reads(0), std::nullopt);
  errors.context.broken = false;
  EXPECT_EQ(errors.reads(9001), 1U);
}

TEST(Counter, SticksAtEachWidthAndThenKnowsNothing) {
  for (const uint64_t ceiling : {uint64_t{15}, uint64_t{255}, uint64_t{65535}, kTwoTo32 - 1}) {
    WatchedCounter errors(Metric::RX_ERRORS, ceiling - 3, {.ceiling = ceiling});
    EXPECT_FALSE(errors->saturated());
    EXPECT_EQ(errors.reads(ceiling), 3U);
    EXPECT_TRUE(errors->saturated());
    EXPECT_EQ(errors.reads(ceiling), std::nullopt);
    // Somebody clears it.
    EXPECT_EQ(errors.reads(0), std::nullopt);
    EXPECT_FALSE(errors->saturated());
    EXPECT_EQ(errors.reads(2), 2U);
  }
}

TEST(Counter, AWiderRegisterPassesItsCeiling) {
  WatchedCounter errors(Metric::RX_ERRORS, 65535, {.ceiling = 65535});
  EXPECT_EQ(errors.reads(65540), 5U);
  EXPECT_FALSE(errors->saturated());
}

TEST(Counter, NoStepOutrunsTheLine) {
  constexpr uint64_t kTenSeconds = 500'000'000'000;
  WatchedCounter bytes(Metric::RX_BYTES, 0);
  EXPECT_EQ(bytes.reads(kTenSeconds), kTenSeconds);
  EXPECT_EQ(bytes.reads(3 * kTenSeconds), std::nullopt);
  EXPECT_EQ(bytes.reads(3 * kTenSeconds + 1), 1U);
  EXPECT_EQ(bytes->total(), kTenSeconds + 1);

  WatchedCounter words(Metric::RX_BYTES, 0, {.scale = 4});
  EXPECT_EQ(words.reads(kTenSeconds / 4), kTenSeconds);
  EXPECT_EQ(words.reads(kTenSeconds), std::nullopt);
  EXPECT_EQ(words.reads(UINT64_MAX), std::nullopt);

  WatchedCounter paused(Metric::RX_PFC_MICROSECONDS, 0);
  EXPECT_EQ(paused.reads(10'000'000), 10'000'000U);
  EXPECT_EQ(paused.reads(40'000'000), std::nullopt);
}

TEST(Counter, OneThatIsRefreshedEachMinuteMayShowAMinuteAtOnce) {
  constexpr uint64_t kMinute = 3'000'000'000'000;
  WatchedCounter bytes(Metric::RX_BYTES, 0);
  for (int reading = 0; reading < 5; ++reading) EXPECT_EQ(bytes.reads(0), 0U);
  EXPECT_EQ(bytes.reads(kMinute), kMinute);
}

TEST(Counter, TwoRegistersForOneMetricAreNotCompared) {
  WatchedCounter bytes(Metric::RX_BYTES, 100, {.origin = 1});
  bytes.moves_to({.origin = 2});
  EXPECT_EQ(bytes.reads(90'000), std::nullopt);
  EXPECT_EQ(bytes.reads(90'007), 7U);
  EXPECT_EQ(bytes->total(), 107U);
}

}  // namespace
}  // namespace fabricscope::agent
