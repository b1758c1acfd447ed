// Act, check that it helped, and undo after the repair.
#include "tests/recovery/matchers.h"
#include "tests/recovery/operated.h"

namespace fabricscope::recovery {
namespace {

using sim::FaultKind;

const auto kDoNothing = [](const api::HookRequest&) { return HookOutcome{HookOutcome::kDone}; };

TEST(Loop, ALossyLinkGoesOutAndReturnsAfterItsRepair) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  EXPECT_THAT(fabric.run_until_calls(1, 2min), AllOf(Ge(60s), Le(70s)));
  const api::HookRequest apply = fabric.calls.at(0).request;
  EXPECT_EQ(apply.target().name(), "leaf-0:swp5<->spine-0:swp1");
  EXPECT_EQ(apply.incident().suspects(0).name(), "leaf-0:swp5->spine-0:swp1");
  EXPECT_THAT(apply.incident().evidence(), Not(IsEmpty()));
  EXPECT_EQ(apply.decided_by(), "policy");

  EXPECT_LE(fabric.run_until_state("applied", 2min), 65s) << fabric.told();
  EXPECT_THAT(fabric.action().timeline().rbegin()->text(), HasSubstr("symptom has ended"));
  fabric.sim.heal();
  fabric.run_until_calls(2, 5min);
  EXPECT_THAT(fabric.calls.at(1).at - fabric.calls[0].at, AllOf(Ge(3min), Le(185s)));
  EXPECT_NE(fabric.calls[1].request.idempotency_key(), apply.idempotency_key());
  EXPECT_THAT(fabric.run_until_state("undone", 5min), AllOf(Ge(60s), Le(150s))) << fabric.told();

  fabric.run_for(3min);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo trial"));
  EXPECT_THAT(fabric.out, IsEmpty());
  EXPECT_THAT(fabric.sim.open(), IsEmpty());
  EXPECT_THAT(fabric.sim.verdicts(), SizeIs(1));
}

TEST(Loop, ItPagesUntilProbesShowThatTheActionHelpedAndNotAgainThroughItsTrials) {
  Operated fabric;
  const sim::FaultId loss = fabric.lose("leaf-0:swp5");
  std::vector<std::string> severities;
  const auto follow = [&] {
    for (const api::Incident& it : fabric.incidents()) {
      if (severities.empty() || severities.back() != it.severity())
        severities.push_back(it.severity());
    }
    return false;
  };
  fabric.run_until(follow, 7min);
  fabric.sim.heal(loss);
  fabric.run_until(follow, 12min);
  EXPECT_EQ(fabric.action().failed_trials(), 1);
  EXPECT_THAT(fabric.incidents(), IsEmpty());
  EXPECT_THAT(severities, ElementsAre("page", "ticket")) << fabric.told();
}

class Unrepaired : public ::testing::TestWithParam<double> {};
INSTANTIATE_TEST_SUITE_P(Loop, Unrepaired, ::testing::Values(0.002, 0.05, 1.0));

TEST_P(Unrepaired, GoesStraightOutAgainForTwiceAsLong) {
  Operated fabric;
  fabric.lose("leaf-0:swp5", GetParam());
  fabric.run_until_calls(5, 20min);
  ASSERT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo trial", "apply failed_trial",
                                                 "undo trial", "apply failed_trial"))
      << fabric.told();
  const auto between = [&](size_t at) { return fabric.calls[at + 1].at - fabric.calls[at].at; };
  EXPECT_LE(between(1), GetParam() < 0.01 ? 45s : 20s) << fabric.told();
  EXPECT_THAT(between(2), AllOf(Ge(6min), Le(365s)));
  EXPECT_EQ(fabric.action().failed_trials(), 2) << fabric.told();
}

TEST(Loop, ASwitchGoesOutWithAllItsCables) {
  Operated fabric;
  fabric.sim.inject({.at = fabric.sim.device("spine-2"), .loss = 0.03});
  fabric.run_until_calls(1, 2min);
  const api::Target target = fabric.calls.at(0).request.target();
  EXPECT_EQ(target.name(), "spine-2");
  ASSERT_THAT(target.cables(), SizeIs(8));
  EXPECT_EQ(target.cables(0).ends(0).device(), "leaf-0");
  fabric.run_for(30s);
  fabric.sim.heal();
  EXPECT_LT(fabric.run_until_state("undone", 8min), 8min) << fabric.told();
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo trial"));
}

TEST(Loop, ASwitchLeavesAloneACableThatIsOutAlreadyAndHoldsBackItsTrial) {
  Operated fabric(one_hook("", "trial_after_seconds: 240"));
  const sim::FaultId first = fabric.lose("leaf-0:swp7");
  fabric.run_until_state("applied", 3min);
  fabric.sim.heal(first);
  fabric.silence({"leaf-3:swp7"}, 1h);
  fabric.sim.inject({.at = fabric.sim.device("spine-2"), .loss = 0.03});
  fabric.run_for(270s);
  ASSERT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "apply fault")) << fabric.told();
  EXPECT_THAT(fabric.calls[1].request.target().cables(), SizeIs(7));
  EXPECT_THAT(fabric.actions()[0].reason(), HasSubstr("has spine-2 out of service"));
}

TEST(Loop, ABlackHoleThatIsOutIsStillOneToRepairAndHidesNoOtherFault) {
  Operated fabric;
  fabric.lose("leaf-0:swp5", 1);
  fabric.run_until_state("applied", 3min);
  fabric.run_until([&] { return fabric.sim.open().at(0).kind() == "link_down"; }, 100s);
  ASSERT_EQ(fabric.sim.open().at(0).kind(), "link_down");
  const api::Incident told = fabric.incidents().at(0);
  EXPECT_EQ(told.kind(), "black_hole");
  EXPECT_THAT(told.advice(), HasSubstr("still to be repaired"));

  // Nor does a silence that has ended.
  fabric.silence({"leaf-0:swp5"}, 5s);
  fabric.run_for(10s);
  EXPECT_FALSE(fabric.incidents().at(0).has_silenced_by());
  EXPECT_EQ(fabric.incidents().at(0).severity(), "ticket");
}

TEST(Loop, AnActionThatHasNotTakenEffectAccountsForNothing) {
  Operated fabric;
  fabric.outcome_of = [](const auto&) { return HookOutcome{HookOutcome::kFailed, "no"}; };
  const sim::FaultId loss = fabric.sim.inject({.at = fabric.sim.device("spine-2"), .loss = 0.03});
  fabric.run_until_state("failed", 3min);
  fabric.sim.heal(loss);
  fabric.sim.run_until_resolved(3min);
  fabric.sim.inject({.kind = FaultKind::kDown, .at = fabric.sim.cable("leaf-3:swp7")});
  fabric.run_for(3min);
  EXPECT_EQ(fabric.incidents().at(0).severity(), "ticket") << fabric.told();
}

TEST(Loop, WhatCannotReturnByItselfIsFlagged) {
  Operated fabric("{mode: live, hooks: [{name: out, kinds: [packet_loss], command: [out]}]}");
  fabric.lose("leaf-0:swp5");
  fabric.run_for(13min);
  EXPECT_THAT(fabric.action().flag(), HasSubstr("put it back by hand"));
  fabric.sim.heal();
  fabric.sim.undrain(fabric.sim.cable("leaf-0:swp5"));
  EXPECT_LT(fabric.run_until_state("done", 10min), 10min) << fabric.told();
  EXPECT_THAT(fabric.calls, SizeIs(1));
}

TEST(Loop, NoTrialBeginsWhileNothingIsProbed) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.run_until_state("applied", 3min);
  for (int host = 1; host <= 8; ++host) fabric.sim.stop_agent(fmt::format("gpu-0{}", host));
  fabric.run_for(4min);
  EXPECT_THAT(fabric.calls, SizeIs(1));
  for (int host = 1; host <= 8; ++host) fabric.sim.start_agent(fmt::format("gpu-0{}", host));
  EXPECT_LT(fabric.run_until_calls(2, 1min), 1min);
}

TEST(Loop, AnIdleHostsPortGoesOutAndComesBack) {
  Operated fabric;
  const sim::FaultId fault = fabric.lose("gpu-01:eth0");
  fabric.run_until_calls(1, 2min);
  const api::Target target = fabric.calls.at(0).request.target();
  EXPECT_EQ(target.host(), "gpu-01");
  EXPECT_EQ(target.cables(0).ends(0).role(), "switch");
  fabric.run_for(30s);
  fabric.sim.heal(fault);
  EXPECT_LT(fabric.run_until_state("undone", 8min), 8min) << fabric.told();
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo trial"));
}

TEST(Loop, WhatDidNotHelpIsNeitherRepeatedNorUndoneWhileTheFaultLasts) {
  Operated fabric;
  fabric.outcome_of = kDoNothing;
  fabric.lose("leaf-0:swp5");
  fabric.run_for(12min);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault"));
  EXPECT_THAT(fabric.states(), ElementsAre("ineffective"));
  EXPECT_THAT(fabric.action().flag(), HasSubstr("has not ended the symptom"));
  EXPECT_THAT(fabric.recovery().warnings(), ElementsAre(HasSubstr(fabric.action().id())));

  // Probes still cross it, so it needs no trial.
  fabric.sim.heal();
  EXPECT_THAT(fabric.run_until_state("undone", 6min), AllOf(Ge(175s), Le(200s))) << fabric.told();
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo recovered"));
  EXPECT_THAT(fabric.recovery().warnings(), IsEmpty());
}

TEST(Loop, LossThatFollowsTheFlowsElsewhereIsNotEnded) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.run_until_calls(1, 2min);
  fabric.run_for(5s);
  fabric.recovery().pause(fabric.sim.now(), order_by("root"));
  for (const char* port : {"leaf-0:swp6", "leaf-0:swp7", "leaf-0:swp8"}) fabric.lose(port);
  fabric.run_for(70s);
  EXPECT_THAT(fabric.actions().at(0).flag(), HasSubstr("on the flows that crossed it"))
      << fabric.told();
}

TEST(Loop, AnotherFaultOnTheSameFlowsDoesNotCountAgainstIt) {
  Operated fabric(one_hook("components: [fabric_link]"));
  fabric.lose("gpu-01:eth0", 0.1);
  fabric.lose("leaf-0:swp5");
  fabric.run_until_calls(1, 2min);
  fabric.lose("gpu-05:eth1", 0.1);
  fabric.lose("gpu-06:eth0", 0.1);
  EXPECT_LE(fabric.run_until_state("applied", 3min), 65s) << fabric.told();
}

TEST(Loop, SilenceIsNotRecovery) {
  Operated fabric;
  fabric.lose("leaf-0:swp5");
  fabric.run_until_state("applied", 3min);
  fabric.sim.heal();
  // The undo succeeds, and the link stays out of routing all the same.
  fabric.outcome_of = kDoNothing;
  fabric.run_until_calls(3, 8min);
  EXPECT_THAT(fabric.call_reasons(),
              ElementsAre("apply fault", "undo trial", "apply failed_trial"));
  EXPECT_THAT(fabric.action().reason(), HasSubstr("silence is not recovery"));
}

TEST(Loop, AFlappingLinkStaysOutUntilItIsMarkedRepaired) {
  sim::Options options = small_fabric();
  options.counters.emplace();
  Operated fabric(one_hook(), options);
  fabric.sim.inject({.kind = FaultKind::kFlap, .at = fabric.sim.cable("leaf-0:swp5")});
  fabric.run_until_calls(1, 5min);
  fabric.sim.heal();
  fabric.run_for(12min);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault")) << fabric.told();
  EXPECT_TRUE(fabric.action().needs_repair());

  must(fabric.recovery().mark_repaired(fabric.moment(), fabric.action().id(), order_by("root")));
  EXPECT_LT(fabric.run_until_state("undone", 6min), 6min) << fabric.told();
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo trial"));
}

// Under spraying no trace shows whether it is in use.
class Corrupting : public ::testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Loop, Corrupting, ::testing::Bool());

TEST_P(Corrupting, ALinkThatFailsItsTrialNeedsAnotherRepair) {
  sim::Options options = small_fabric();
  options.forwarding.spraying = GetParam();
  options.counters.emplace();
  Operated fabric(one_hook(), options);
  auto& counters = fabric.sim.counters();
  const PortId port = fabric.sim.port_named("leaf-0:swp5");
  // Nothing is damaged while nothing is sent.
  fabric.on_call = [&](const api::HookRequest& request) {
    auto& rates = counters.port(far_end(port)).per_second;
    rates[Metric::RX_CRC_ERRORS] = rates[Metric::FEC_UNCORRECTABLE_BLOCKS] =
        request.action() == "apply" ? 0 : 50;
  };
  fabric.on_call({});
  fabric.run_for(8min);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault")) << fabric.told();
  EXPECT_EQ(fabric.action().incident().kind(), "corruption");

  must(fabric.recovery().mark_repaired(fabric.moment(), fabric.action().id(), order_by("root")));
  fabric.run_for(9min);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo trial", "apply failed_trial"))
      << fabric.told();
  EXPECT_TRUE(fabric.actions().at(0).needs_repair());

  fabric.on_call = nullptr;
  must(
      fabric.recovery().mark_repaired(fabric.moment(), fabric.actions()[0].id(), order_by("root")));
  EXPECT_LT(fabric.run_until_state("undone", 6min), 6min) << fabric.told();
}

TEST(Loop, ADrainedHostReturnsAfterACleanProbation) {
  Operated fabric(one_hook("effect: drain"));
  fabric.lose("gpu-03:eth1");
  fabric.lose("leaf-0:swp5");
  fabric.run_for(6min);
  EXPECT_EQ(fabric.action().target().name(), "gpu-03");
  EXPECT_THAT(fabric.states(), ElementsAre("applied"));

  fabric.sim.heal();
  fabric.run_for(2min);
  const sim::FaultId relapse = fabric.lose("gpu-03:eth2");
  fabric.run_for(30s);
  fabric.sim.heal(relapse);
  EXPECT_THAT(fabric.run_until_state("undone", 6min), AllOf(Ge(175s), Le(200s))) << fabric.told();
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo recovered"));
}

TEST(Loop, ANoticeIsSentOnceWithTheJobsThatAreHurt) {
  Operated fabric(
      "{mode: live, hooks: [{name: save, effect: notify, kinds: [packet_loss], for_seconds: 10, "
      "command: [save]}]}");
  for (const auto& [id, hosts] : {std::pair("7", "gpu-[01-02]"), std::pair("8", "gpu-[05-06]")}) {
    api::JobDeclaration job;
    job.set_id(id);
    job.add_hosts(hosts);
    must(fabric.sim.declare(job));
  }
  fabric.lose("gpu-01:eth0");
  fabric.run_for(4min);
  ASSERT_THAT(fabric.call_reasons(), ElementsAre("apply fault"));
  ASSERT_THAT(fabric.calls[0].request.jobs(), SizeIs(1));
  EXPECT_EQ(fabric.calls[0].request.jobs(0).id(), "7");
  EXPECT_THAT(fabric.states(), ElementsAre("done"));
}

TEST(Loop, WhatOnlyResemblesALastingFaultCallsForNothing) {
  Operated fabric;
  fabric.sim.inject({.at = fabric.sim.link("leaf-0:swp5"), .loss = 0.05, .lasting = 45s});
  fabric.sim.inject(
      {.kind = FaultKind::kLatency, .at = fabric.sim.link("leaf-3:swp6"), .delay = 200us});
  fabric.sim.drain(fabric.sim.cable("leaf-5:swp7"));
  fabric.sim.kill_agent("gpu-08");
  fabric.run_for(5min);
  EXPECT_THAT(fabric.sim.verdicts(), Contains("packet_loss leaf-0:swp5->spine-0:swp1"));
  EXPECT_THAT(fabric.states(), IsEmpty()) << fabric.told();
}

TEST(Orders, AnApprovalIsAwaitedAndRecorded) {
  Operated fabric(one_hook("approval: true"));
  fabric.lose("leaf-0:swp5");
  fabric.run_for(4min);
  EXPECT_THAT(fabric.states(), ElementsAre("awaiting_approval"));
  EXPECT_THAT(fabric.calls, IsEmpty());

  for (int time = 0; time < 2; ++time)
    must(fabric.recovery().approve(fabric.moment(), fabric.action().id(), order_by("root")));
  fabric.run_for(5s);
  ASSERT_THAT(fabric.calls, SizeIs(1));
  EXPECT_EQ(fabric.calls[0].request.decided_by(), "root");
  EXPECT_EQ(fabric.action().decided_by(), "root");
  EXPECT_GE(from_timestamp(fabric.action().incident().last_seen_at()), fabric.sim.now() - 15s);
}

TEST(Orders, AnApprovalLiftsNoGuardAndLapsesWithTheIncident) {
  Operated fabric(one_hook("approval: true"));
  fabric.lose("leaf-0:swp5");
  fabric.run_until_state("awaiting_approval", 2min);
  fabric.silence({"leaf-0:swp6", "leaf-0:swp7"}, 1h);
  const auto approve = [&] {
    return testing::error_of(
        fabric.recovery().approve(fabric.moment(), fabric.action().id(), order_by("root")));
  };
  EXPECT_THAT(approve(), HasSubstr("leaf-0 would be left with 1 of its 4 uplinks"));
  fabric.sim.heal();
  fabric.run_for(3min);
  EXPECT_TRUE(fabric.action().has_ended_at());
  EXPECT_THAT(approve(), HasSubstr("over"));
  EXPECT_THAT(fabric.calls, IsEmpty());
}

TEST(Orders, AnApprovalIsForOneTargetAlone) {
  Operated fabric(one_hook("approval: true"));
  fabric.lose("leaf-0:swp7", 0.03);
  fabric.run_until_state("awaiting_approval", 2min);
  const std::string offered = fabric.action().id();
  fabric.recovery().pause(fabric.sim.now(), order_by("root"));
  for (int leaf = 1; leaf < 8; ++leaf) fabric.lose(fmt::format("leaf-{}:swp7", leaf), 0.03);
  fabric.run_for(2min);
  fabric.recovery().resume(order_by("root"));
  fabric.recovery().reset_breaker(fabric.moment(), order_by("root"));
  fabric.run_for(20s);
  EXPECT_EQ(fabric.actions().back().target().name(), "spine-2") << fabric.told();
  EXPECT_FALSE(fabric.recovery().approve(fabric.moment(), offered, order_by("root")))
      << fabric.told();
}

TEST(Orders, WhatAnOperatorUndoesOrDeclinesIsNotDoneAgain) {
  Operated fabric(one_hook("approval: true", "guards: {cooldown_seconds: 0}"));
  fabric.lose("leaf-0:swp5");
  fabric.lose("leaf-4:swp7");
  fabric.run_for(100s);
  const std::vector<api::Action> waiting = fabric.actions();
  ASSERT_THAT(waiting, SizeIs(2));
  must(fabric.recovery().approve(fabric.moment(), waiting[0].id(), order_by("root")));
  fabric.run_for(10s);
  for (const api::Action& it : waiting)
    must(fabric.recovery().undo(fabric.moment(), it.id(), order_by("admin")));
  fabric.run_for(2min);
  fabric.restart();
  fabric.run_for(2min);
  EXPECT_THAT(fabric.states(), UnorderedElementsAre("undone", "declined")) << fabric.told();
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "undo operator"));
  EXPECT_EQ(fabric.calls.at(1).request.decided_by(), "admin");
}

TEST(DryRun, IsTheDefaultAndMeetsTheSameGuards) {
  const std::string hooks =
      "hooks: [{name: out, kinds: [packet_loss], command: [out], undo_command: [back]}]";
  Operated fabric(hooks);
  for (const char* port : {"leaf-0:swp5", "leaf-0:swp6", "leaf-0:swp7"}) {
    fabric.lose(port);
    fabric.run_for(40s);
  }
  fabric.run_for(90s);
  EXPECT_THAT(fabric.states(), ElementsAre("would_apply", "would_apply", "refused: uplinks"))
      << fabric.told();
  EXPECT_THAT(fabric.calls, IsEmpty());

  // What was only pretended neither stands in the way of the real thing nor is undone.
  fabric.restart("mode: live\n" + hooks);
  fabric.run_for(30s);
  EXPECT_THAT(fabric.call_reasons(), ElementsAre("apply fault", "apply fault")) << fabric.told();

  fabric.restart(hooks);
  fabric.run_for(5min);
  EXPECT_THAT(fabric.calls, SizeIs(2));
}

}  // namespace
}  // namespace fabricscope::recovery
