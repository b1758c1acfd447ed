#include "agent/counters/source_thread.h"

#include <future>

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

class ScriptedSource : public Source {
 public:
  using Script = std::function<Result<Reading>()>;

  explicit ScriptedSource(Script script) : script_(std::move(script)) {}
  Result<Reading> read(const std::stop_token& /*stop*/) override { return script_(); }

  static std::unique_ptr<SourceThread> start(Script script, Duration interval,
                                             Duration delay = {}) {
    return std::make_unique<SourceThread>(std::make_unique<ScriptedSource>(std::move(script)),
                                          SmoothClock(), interval, delay);
  }

 private:
  Script script_;
};

bool comes_true(const std::function<bool()>& condition) {
  for (int look = 0; look < 10'000 && !condition(); ++look) std::this_thread::sleep_for(1ms);
  return condition();
}

std::vector<SourceThread::Outcome> await_outcomes(SourceThread& thread, size_t count) {
  std::vector<SourceThread::Outcome> all;
  EXPECT_TRUE(comes_true([&] {
    for (SourceThread::Outcome& it : thread.take()) all.push_back(std::move(it));
    return all.size() >= count;
  }));
  return all;
}

TEST(SourceThread, AReadThatBlocksHoldsUpNeitherAnotherSourceNorItsOwnEnd) {
  std::promise<void> release;
  auto ended = std::make_shared<std::promise<void>>();
  auto has_ended = ended->get_future();
  auto stuck = ScriptedSource::start(
      [released = release.get_future().share(), ended] {
        released.wait();
        ended->set_value_at_thread_exit();
        return Reading();
      },
      1ms);
  ASSERT_TRUE(comes_true([&] { return stuck->reading_since().has_value(); }));
  const auto other = ScriptedSource::start([] { return Reading(); }, 1ms);
  EXPECT_GE(await_outcomes(*other, 5).size(), 5U);
  EXPECT_TRUE(stuck->take().empty());
  stuck.reset();
  release.set_value();
  EXPECT_EQ(has_ended.wait_for(10s), std::future_status::ready);
  other->ask_to_stop();
  EXPECT_TRUE(comes_true([&] { return other->has_stopped(); }));
}

TEST(SourceThread, AThrowIsAFailureAndFailuresComeEverMoreSlowly) {
  const auto thread =
      ScriptedSource::start([]() -> Result<Reading> { throw std::runtime_error("torn"); }, 20ms);
  const auto outcomes = await_outcomes(*thread, 4);
  ASSERT_GE(outcomes.size(), 4U);
  EXPECT_EQ(testing::error_of(outcomes[0].reading), "torn");
  EXPECT_GE(outcomes[3].at - outcomes[2].at, 80ms);
  thread->ask_to_stop();
  EXPECT_TRUE(comes_true([&] { return thread->has_stopped(); }));

  EXPECT_EQ(back_off(10s, 1), 10s);
  EXPECT_EQ(back_off(10s, 3), 40s);
  EXPECT_EQ(back_off(10s, UINT32_MAX), 5min);
}

TEST(SourceThread, KeepsOnlyTheNewestOutcomesThatNobodyFetches) {
  const auto reads = std::make_shared<std::atomic<uint32_t>>(0);
  const auto thread = ScriptedSource::start([reads] { return Reading{.errors = ++*reads}; }, 1ms);
  ASSERT_TRUE(comes_true([&] { return *reads >= 10; }));
  thread->ask_to_stop();
  ASSERT_TRUE(comes_true([&] { return thread->has_stopped(); }));
  const auto outcomes = thread->take();
  ASSERT_EQ(outcomes.size(), 4U);
  EXPECT_EQ(outcomes.back().reading->errors, *reads);
}

TEST(SourceThread, StopsWithoutWaitingForItsNextReading) {
  const auto thread = ScriptedSource::start([] { return Reading(); }, 1h, 1h);
  thread->ask_to_stop();
  EXPECT_TRUE(comes_true([&] { return thread->has_stopped(); }));
  EXPECT_TRUE(thread->take().empty());
}

}  // namespace
}  // namespace fabricscope::agent
