#include "analyzer/api/status.h"

#include <gmock/gmock.h>

#include "analyzer/api/balance.h"
#include "analyzer/api/coverage.h"
#include "tests/sim/simulation.h"

namespace fabricscope::sim {
namespace {

using analyzer::StatusKeeper;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Status, ASurveyInStepsGivesTheSameFiguresAndTheVerdictDoesNotWaitForIt) {
  Simulation sim({.fabric = {Shape::kTwoTier, 32, 1, 4}, .counters = CounterOptions()});
  const analyzer::Evidence& evidence = sim.engine().evidence();
  sim.run_for(30s);
  sim.stop_agent("gpu-08");
  sim.run_for(100s);
  StatusKeeper keeper(10);
  int steps = 1;
  while (!keeper.step(evidence)) ++steps;
  EXPECT_GT(steps, 10);
  EXPECT_LE(steps, StatusKeeper::kSurveyTicks + 2);
  const api::Status whole = analyzer::describe_status(evidence, {}, std::nullopt);
  EXPECT_LT(whole.links_covered(), whole.links());
  EXPECT_EQ(keeper.describe(evidence, {}, std::nullopt).DebugString(), whole.DebugString());

  sim.inject({.at = sim.link("leaf-0:swp9"), .loss = 0.5});
  sim.stop_agent("gpu-07");
  sim.run_for(20s);
  const api::Status later = keeper.describe(evidence, {}, std::nullopt);
  EXPECT_EQ(later.verdict(), "unexplained_loss");
  EXPECT_EQ(later.hosts_reporting(), 6);
  EXPECT_EQ(later.nics_probing(), whole.nics_probing());
  EXPECT_THAT(later.notes(), Contains(HasSubstr("counted over the last 20 s")));
  sim.run_for(2min);
  EXPECT_FALSE(keeper.is_ready(evidence));
}

TEST(Status, OfManyAgentsThoseInTroubleOrAskedForAreListed) {
  Simulation sim({.fabric = {Shape::kTwoTier, 128, 1, 1}});
  sim.run_for(2s);
  const std::string last = sim.engine().evidence().agents().rbegin()->first;
  sim.stop_agent(last);
  sim.run_for(2s);
  const StatusKeeper keeper;
  const api::Status status = keeper.describe(sim.engine().evidence(), {}, std::nullopt);
  EXPECT_EQ(status.hosts_reporting(), 127);
  ASSERT_EQ(status.agents_size(), analyzer::AgentChoice::kUsualMost);
  EXPECT_EQ(status.agents().rbegin()->state(), "stopped");
  EXPECT_THAT(status.notes(), Contains(HasSubstr("64 of the 128")));

  const std::string unlisted = std::next(sim.engine().evidence().agents().rbegin())->first;
  const api::Status one =
      keeper.describe(sim.engine().evidence(), {}, std::nullopt, {.hosts = {unlisted}});
  ASSERT_EQ(one.agents_size(), 1);
  EXPECT_EQ(one.agents(0).name(), unlisted);
  EXPECT_GT(one.agents(0).nics(0).flows(), 0);
}

TEST(Status, ACollectorThatIsCutOffClearsNothingAndItsWarningsAreShown) {
  Simulation sim({.fabric = {Shape::kTwoTier, 32, 1, 4}});
  analyzer::Evidence evidence;
  sim.on_record = [&](const wire::Record& it) { evidence.apply(it); };
  sim.run_for(11min);
  api::Status status = analyzer::describe_status(evidence, {}, std::nullopt);
  EXPECT_EQ(status.verdict(), "no_fault_found");
  EXPECT_THAT(status.warnings(), Not(Contains(HasSubstr("nobody is accused"))));

  wire::Record tick;
  tick.set_at_us(to_micros(sim.now() + 1s));
  tick.mutable_tick()->set_cut_off(true);
  tick.mutable_tick()->add_warnings("The store is \x1b[2Jnearly full.");
  evidence.apply(tick);
  status = analyzer::describe_status(evidence, {}, std::nullopt);
  EXPECT_GT(status.probes_sent(), 0);
  EXPECT_EQ(status.verdict(), "unknown");
  EXPECT_THAT(status.warnings(), Contains(HasSubstr("nobody is accused")));
  EXPECT_THAT(status.warnings(), Contains(AllOf(HasSubstr("nearly full"), Not(HasSubstr("\x1b")))));
}

TEST(Coverage, OfManyLinksOnlySomeOfThoseThatAreNotCoveredAreListed) {
  Simulation sim({.fabric = {Shape::kTwoTier, 32, 1, 4}});
  const analyzer::Evidence& evidence = sim.engine().evidence();
  sim.stop_agent("gpu-08");
  sim.run_for(100s);
  const api::Coverage whole = analyzer::describe_coverage(evidence);
  EXPECT_EQ(whole.details_size(), whole.links());
  EXPECT_EQ(whole.links_covered(), whole.links() - 8);
  analyzer::CoverageSurvey survey(evidence, 5);
  while (!survey.has_seen_all()) survey.advance(evidence, 1);
  const api::Coverage some = survey.conclude(evidence);
  EXPECT_EQ(some.links_covered(), whole.links_covered());
  ASSERT_EQ(some.details_size(), 5);
  for (const api::LinkCoverage& it : some.details()) EXPECT_THAT(it.name(), HasSubstr("gpu-08"));
}

TEST(Balance, InStepsItKeepsTheWorstGroupsAndCountsTheRest) {
  Simulation sim({.fabric = {Shape::kThreeTier, 128}});
  sim.warm_up();
  const analyzer::Evidence& evidence = sim.engine().evidence();
  analyzer::BalanceSurvey survey(evidence, {});
  while (!survey.has_seen_all()) survey.advance(evidence, 1);
  const api::Balance balance = survey.conclude(evidence);
  uint32_t groups = 0;
  for (const Device& it : sim.topology().devices()) {
    if (!it.is_host) groups += analyzer::describe_balance(evidence, {}, it.name)->groups_size();
  }
  EXPECT_GT(groups, 40);
  EXPECT_EQ(balance.groups_size(), 20);
  EXPECT_EQ(balance.groups_left_out(), groups - 20);
}

}  // namespace
}  // namespace fabricscope::sim
