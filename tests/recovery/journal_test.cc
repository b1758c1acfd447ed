// Crashes, and hooks that go wrong.
#include "tests/recovery/matchers.h"
#include "tests/recovery/operated.h"

namespace fabricscope::recovery {
namespace {

constexpr const char* kQuickTrials = "trial_after_seconds: 60";

// Out, a trial that fails, out again, a trial that passes: four calls, of four steps each.
class KilledAtStep : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Journal, KilledAtStep, ::testing::Range(0, 16));

TEST_P(KilledAtStep, NoCallIsLostAndNoneThatFinishedIsRepeated) {
  Operated fabric(one_hook("for_seconds: 10", kQuickTrials));
  int steps = 0;
  std::string killed_before;
  std::set<std::string> finished;
  fabric.before = [&](const std::string& step) {
    if (step == "next") finished.insert(fabric.calls.back().request.idempotency_key());
    if (steps++ != GetParam()) return;
    killed_before = step;
    fabric.restart();
  };
  fabric.on_call = [&](const api::HookRequest& request) {
    EXPECT_THAT(finished, Not(Contains(request.idempotency_key())));
    // The intent is on the disk before the effect.
    const Journal stored = must(Journal::open(fabric.scratch.path() / "recovery.db"));
    EXPECT_EQ(stored.actions().at(request.action_id()).call().idempotency_key(),
              request.idempotency_key());
    if (request.reason() == "failed_trial") fabric.sim.heal();
  };
  fabric.lose("leaf-0:swp5");
  ASSERT_LT(fabric.run_until_state("undone", 10min), 10min) << fabric.told();
  fabric.run_for(20s);

  ASSERT_THAT(killed_before, Not(IsEmpty()));
  std::vector<std::string> keys;
  for (const Operated::Call& it : fabric.calls)
    keys.push_back(it.request.action() +
                   it.request.idempotency_key().substr(fabric.action().id().size()));
  const bool was_in_doubt = killed_before == "effect" || killed_before == "outcome";
  EXPECT_THAT(keys, SizeIs(was_in_doubt ? 5 : 4)) << fabric.told();
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  EXPECT_THAT(keys, ElementsAre("apply-1", "undo-2", "apply-3", "undo-4"));
  EXPECT_THAT(fabric.out, IsEmpty());
}

TEST(Journal, RestartsBetweenCallsChangeNothing) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  for (int round = 0; round < 40; ++round) {
    fabric.run_for(17s);
    if (fabric.states() != std::vector<std::string>{"applying"} &&
        fabric.states() != std::vector<std::string>{"undoing"})
      fabric.restart();
    if (round == 7) fabric.sim.heal();
  }
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo trial")) << fabric.told();
  EXPECT_THAT(fabric.states(), ElementsAre("undone"));
}

TEST(Journal, AnApplyInDoubtIsUndoneIfItsFaultIsGoneByTheRestart) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.run_until_calls(1, 2min);
  fabric.restart();
  fabric.sim.heal();
  fabric.sim.run_until_resolved(3min);
  fabric.run_for(30s);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo abandoned"));
}

TEST(Journal, AFlappingLinkInDoubtStaysOutThoughItsIncidentHasResolved) {
  sim::Options options = small_fabric();
  options.counters.emplace();
  Operated fabric(one_hook(), options);
  fabric.sim.inject({.kind = sim::FaultKind::kFlap, .at = fabric.sim.cable("leaf-0:swp5")});
  fabric.run_until_calls(1, 5min);
  fabric.restart();
  fabric.sim.heal();
  ASSERT_LT(fabric.sim.run_until_resolved(8min), 8min);
  fabric.run_for(5min);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "apply fault"));
  EXPECT_TRUE(fabric.actions().at(0).needs_repair());
}

TEST(Journal, ARetryMeetsTheGuardsAgain) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.run_until_calls(1, 2min);
  fabric.restart();
  fabric.silence({"spine-1", "spine-2"}, 90s);
  EXPECT_THAT(fabric.run_until_calls(2, 3min), AllOf(Ge(89s), Le(92s)));
}

TEST(Journal, NoHookRunsWhileItCannotBeWritten) {
  Operated fabric;
  const auto path = fabric.scratch.path() / "recovery.db";
  // Another connection, with the journal's own identity and as many steps.
  static constexpr std::array<const char*, 1> kSteps = {""};
  sqlite::Database other = must(sqlite::Database::open(path, {"test", 0x46535231, kSteps}));
  must(other.execute(
      "CREATE TRIGGER full BEFORE INSERT ON actions BEGIN SELECT RAISE(FAIL, 'disk full'); END"));
  fabric.lose("leaf-0:swp5");
  fabric.run_for(2min);
  EXPECT_THAT(fabric.calls, IsEmpty());
  EXPECT_THAT(fabric.recovery().warnings(), ElementsAre(HasSubstr("disk full")));

  must(other.execute("DROP TRIGGER full"));
  fabric.run_for(5s);
  ASSERT_THAT(fabric.calls, SizeIs(1));
  EXPECT_EQ(fabric.calls[0].request.attempt(), 1);
}

TEST(Hooks, OneThatFailsIsNotCalledAgainUnlessAnOperatorSaysSo) {
  Operated fabric(one_hook("", "guards: {cooldown_seconds: 0}"));
  fabric.outcome_of = [](const auto&) { return HookOutcome{HookOutcome::kFailed, "no such port"}; };
  fabric.lose("leaf-0:swp5");
  fabric.run_for(5min);
  EXPECT_THAT(fabric.calls, SizeIs(1));
  EXPECT_EQ(fabric.action().flag(), "The apply failed: no such port.");

  fabric.outcome_of = nullptr;
  must(fabric.recovery().approve(fabric.moment(), fabric.action().id(), order_by("root")));
  EXPECT_LT(fabric.run_until_state("applied", 2min), 2min) << fabric.told();
}

TEST(Hooks, OneThatHangsIsTriedThriceUnderOneKeyAndThenCountsAsOut) {
  Operated fabric(one_hook("", "guards: {max_links_out: 1}"));
  fabric.outcome_of = [](const auto&) { return HookOutcome{HookOutcome::kInDoubt, "timed out"}; };
  fabric.lose("leaf-0:swp5");
  fabric.run_for(30s);
  fabric.lose("leaf-4:swp7");
  fabric.run_for(4min);
  ASSERT_THAT(fabric.calls, SizeIs(3));
  EXPECT_EQ(fabric.calls[2].request.idempotency_key(), fabric.calls[0].request.idempotency_key());
  EXPECT_EQ(fabric.calls[2].request.attempt(), 3);
  EXPECT_THAT(fabric.states(), ElementsAre("stuck", "refused: cap"));

  fabric.outcome_of = nullptr;
  fabric.sim.heal();
  fabric.run_for(4min);
  EXPECT_EQ(fabric.call_reasons().back(), "undo recovered") << fabric.told();
}

TEST(Hooks, AnUndoThatFailsLeavesItOutAndFlagged) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.run_until_state("applied", 3min);
  fabric.outcome_of = [](const auto&) { return HookOutcome{HookOutcome::kFailed, "locked"}; };
  fabric.run_for(8min);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo trial"));
  EXPECT_THAT(fabric.action().flag(), HasSubstr("The undo failed: locked"));

  fabric.restart("mode: live");
  fabric.run_for(2s);
  EXPECT_THAT(fabric.action().flag(), HasSubstr("no longer in the config"));
  api::Order order = order_by("root");
  EXPECT_THAT(
      testing::error_of(fabric.recovery().undo(fabric.moment(), fabric.action().id(), order)),
      HasSubstr("--no-hook"));
  order.set_no_hook(true);
  must(fabric.recovery().undo(fabric.moment(), fabric.action().id(), order));
  EXPECT_THAT(fabric.states(), ElementsAre("undone"));
}

}  // namespace
}  // namespace fabricscope::recovery
