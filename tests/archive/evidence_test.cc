#include <sstream>

#include "analyzer/archive/evidence_log.h"
#include "analyzer/archive/evidence_sample.h"
#include "analyzer/cli/render_history.h"
#include "analyzer/offline/offline_analysis.h"
#include "common/formats/evidence_file.h"
#include "tests/sim/simulation.h"
#include "tests/support/scratch.h"

namespace fabricscope::archive {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::must;

class Kept {
 public:
  explicit Kept(const sim::Options& options) : sim(options) {
    reopen();
    sim.engine().after_each_tick([this] { log->note(sim.engine()); });
    sim.warm_up();
    sim.run_for(20s);
  }

  void reopen() {
    if (log) must(log->save());
    log.reset();
    log = std::make_unique<EvidenceLog>(must(EvidenceLog::open(scratch.path() / "evidence.db")));
  }
  api::KeptEvidence of(size_t incident = 0) {
    std::vector<api::Incident> all = sim.all();
    std::erase_if(all, [&](const api::Incident& it) { return sim.is_about_noise(it); });
    return must(log->of(all.at(incident).id())).value();
  }
  // The first suspect of each fault that `analyze` finds in it.
  std::vector<std::string> analyze(const api::KeptEvidence& kept) const {
    const Routes routes(sim.topology());
    analyzer::OfflineAnalysis analysis(routes);
    std::istringstream lines(cli::evidence_lines(kept));
    must(read_evidence(lines, "kept", routes, [&](const EvidenceLine& it) {
      analysis.add(it.path, it.sent, it.lost, "kept", it.number);
    }));
    const api::Incidents found = analysis.diagnose(sim.now());
    std::vector<std::string> names;
    for (const api::Incident& it : found.incidents()) names.push_back(it.suspects(0).name());
    return names;
  }

  testing::Scratch scratch;
  sim::Simulation sim;
  std::unique_ptr<EvidenceLog> log;
};

constexpr sim::Fabric kThreeTiers{sim::Shape::kThreeTier, 128};

TEST(KeptEvidence, NamesTheSameComponentOfflineLongAfterTheFault) {
  Kept kept({.fabric = kThreeTiers});
  sim::Simulation& sim = kept.sim;
  const std::vector<sim::Fault> faults = {{.at = sim.link("leaf-0:swp7"), .loss = 0.01},
                                          {.at = sim.cable("spine-3:swp6"), .loss = 0.05},
                                          {.at = sim.link("gpu-03:eth2"), .loss = 1},
                                          {.at = sim.device("core-1"), .loss = 0.02}};
  for (const sim::Fault& fault : faults) {
    sim.inject(fault);
    ASSERT_LT(sim.run_until_incident(1min), 1min);
    sim.run_for(20s);
    sim.heal();
    sim.run_until_resolved(5min);
    kept.reopen();
  }
  sim.run_for(analyzer::Evidence::kWindow);
  for (size_t at = 0; at < faults.size(); ++at) {
    const api::KeptEvidence sample = kept.of(at);
    EXPECT_EQ(sample.suspect(), sim.name(faults[at].at));
    EXPECT_THAT(kept.analyze(sample), ElementsAre(sample.suspect()));
    EXPECT_LE(sample.flows_size(), 1800);
  }
}

TEST(KeptEvidence, TwoFaultsAtOnceEachKeepTheirOwn) {
  Kept kept({.fabric = kThreeTiers});
  kept.sim.inject({.at = kept.sim.link("leaf-0:swp7"), .loss = 0.05});
  kept.sim.inject({.at = kept.sim.link("leaf-0:swp8"), .loss = 0.05});
  kept.sim.run_for(1min);
  EXPECT_NE(kept.of(0).suspect(), kept.of(1).suspect());
  for (const size_t at : {0, 1})
    EXPECT_THAT(kept.analyze(kept.of(at)), ElementsAre(kept.of(at).suspect()));
}

TEST(KeptEvidence, HasTheCountersAndOutlastsTheCableBeingTakenDown) {
  Kept kept({.fabric = {sim::Shape::kTwoTier, 32, 1, 4}, .counters = sim::CounterOptions()});
  sim::Simulation& sim = kept.sim;
  sim.inject({.at = sim.link("leaf-0:swp9"), .loss = 0.05});
  sim.counters().port(sim.port_named("spine-0:swp1")).per_second[Metric::RX_CRC_ERRORS] = 50;
  sim.run_for(40s);
  const uint64_t lost = losses_in(kept.of());
  sim.drain(sim.cable("leaf-0:swp9"));
  sim.run_for(4min);
  kept.reopen();
  sim.run_for(5s);
  const api::KeptEvidence sample = kept.of();
  EXPECT_GE(losses_in(sample), lost);
  EXPECT_THAT(kept.analyze(sample), ElementsAre("leaf-0:swp9->spine-0:swp1"));
  const std::string text = cli::render_kept_evidence(sample);
  EXPECT_THAT(text, AllOf(HasSubstr("rx_crc_errors"), HasSubstr("> leaf-0 > spine-0 >"))) << text;
}

TEST(KeptEvidence, IsTakenOfASecondEngineThatGoesBackInTime) {
  Kept kept({.fabric = {sim::Shape::kTwoTier, 32, 1, 4}, .beginning = sim::kBeginning + 1h});
  sim::Simulation earlier({.fabric = {sim::Shape::kTwoTier, 32, 1, 4}});
  earlier.engine().after_each_tick([&] { kept.log->note(earlier.engine()); });
  earlier.warm_up();
  kept.sim.inject({.at = kept.sim.link("leaf-0:swp9"), .loss = 0.05});
  earlier.inject({.at = earlier.link("leaf-1:swp10"), .loss = 0.05});
  for (int turn = 0; turn < 20; ++turn) {
    (turn % 2 == 0 ? kept.sim : earlier).run_for(5s);
    must(kept.log->save());
  }
  const api::KeptEvidence past = must(kept.log->of(earlier.open().at(0).id())).value();
  EXPECT_LT(past.to().seconds() + 3000, kept.of().to().seconds());
  EXPECT_THAT(kept.analyze(past), ElementsAre("leaf-1:swp10->spine-1:swp2"));
  EXPECT_THAT(kept.analyze(kept.of()), ElementsAre("leaf-0:swp9->spine-0:swp1"));
  EXPECT_FALSE(must(kept.log->of("inc-none")));
}

}  // namespace
}  // namespace fabricscope::archive
