#include <gmock/gmock.h>

#include "tests/bench/rivals.h"
#include "tests/sim/simulation.h"

namespace fabricscope::bench {
namespace {

api::Incident incident_naming(const std::vector<std::string>& names) {
  api::Incident incident;
  incident.set_kind("packet_loss");
  for (const std::string& name : names) {
    api::Suspect& suspect = *incident.add_suspects();
    suspect.set_name(name);
    suspect.set_confidence(1.0 / static_cast<double>(names.size()));
  }
  return incident;
}

TEST(BenchScore, OnlyTheFirstIncidentThatIsRightThroughoutCounts) {
  const Time start = sim::kBeginning;
  const auto truth = [&](const char* name) {
    return Truth{{}, {{"packet_loss"}, {}, name}, start};
  };
  const auto seen = [&](const std::vector<std::string>& first,
                        const std::vector<std::string>& last) {
    return Sighting{start + 4s, incident_naming(first), incident_naming(last)};
  };
  const Judgement judgement = judge(
      {truth("a"), truth("b"), truth("c")},
      {seen({"a"}, {"a"}), seen({"a"}, {"a"}), seen({"x", "b"}, {"b"}), seen({"c"}, {"y"})}, false);
  const Score& score = judgement.score;
  EXPECT_EQ(score.exact.right, 1);
  EXPECT_EQ(score.exact.claims, 4);
  EXPECT_EQ(score.listed.right, 2);
  EXPECT_THAT(judgement.missed, ::testing::ElementsAre(1, 2));
  EXPECT_THAT(judgement.unfounded, ::testing::ElementsAre(1, 2, 3));
  EXPECT_EQ(score.time_to_name(0.3), 4s);
  EXPECT_EQ(score.time_to_name(0.5), std::nullopt);
  EXPECT_EQ(score.at_end.bins.back().suspects, 4);
  EXPECT_EQ(score.at_end.bins.back().right, 3);
}

TEST(BenchRivals, BothFindPlainFaultsInTheLog) {
  sim::Simulation sim({.fabric = {.nics = 128}, .noise = sim::Noise::none()});
  sim.analyzing = false;
  Observer observer(sim.topology());
  sim.on_record = [&](const wire::Record& record) { observer.read(record); };
  sim.warm_up();
  const sim::Place link = sim.link("leaf-0:swp9");
  const sim::Place cable = sim.cable("gpu-12:eth3");
  sim.inject({.at = link, .loss = 0.02});
  sim.inject({.at = cable, .loss = 0.02});
  sim.kill_agent("gpu-05");
  observer.begin_window();
  sim.run_for(40s);

  const std::vector<Observation> observations = observer.observations();
  const std::set<std::string> truth{sim.name(link), sim.name(cable)};
  EXPECT_EQ(merge_claims(sim.topology(), vote(observations, {})), truth);
  EXPECT_EQ(merge_claims(sim.topology(), Flock(sim.topology(), observations).localize({})), truth);
}

}  // namespace
}  // namespace fabricscope::bench
