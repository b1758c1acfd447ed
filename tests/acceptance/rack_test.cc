// Runs on the simulator. The rack is the two hosts of leaf-0, with eight cables and eight uplinks.
#include "analyzer/acceptance/readings.h"
#include "tests/acceptance/outcomes.h"
#include "tests/sim/simulation.h"

namespace fabricscope::acceptance {
namespace {

using sim::FaultKind;

constexpr sim::Fabric kFabric{sim::Shape::kTwoTier, 32, 1, 4};

class Rack : public ::testing::Test {
 protected:
  explicit Rack(Topology topology = build(kFabric), const sim::CounterOptions& counters = {})
      : sim(std::move(topology), {.counters = counters}) {
    sim.on_record = [this](const wire::Record& it) { unread_.push_back(it); };
    sim.run_for(90s);
  }

  void start(const Rules& rules) {
    trial_.emplace(rules);
    look();
  }
  void start(Duration length = 3min) { start(Rules(length)); }
  void watch(Duration length) {
    for (const Time until = sim.now() + length; sim.now() < until && !trial_->is_over(); look())
      sim.run_for(5s);
  }
  void finish() {
    watch(trial_->rules().length + 2min);
    EXPECT_TRUE(trial_->is_over());
    stop();
  }
  void stop() { result = trial_->result("It was stopped."); }
  void run(const Rules& rules) {
    start(rules);
    finish();
  }
  void run(Duration length = 3min) { run(Rules(length)); }

  sim::PortModel& port(const std::string& name) {
    return sim.counters().port(sim.port_named(name));
  }
  sim::PortModel& far_port(const std::string& name) {
    return sim.counters().port(far_end(sim.port_named(name)));
  }
  void damage(const std::string& at, double frames) {
    port(at).totals[Metric::RX_CRC_ERRORS] += frames;
    port(at).totals[Metric::FEC_UNCORRECTABLE_BLOCKS] += frames;
  }
  void slow_down(const std::string& at, double gbps) {
    for (const LinkId link : {link_from(sim.port_named(at)), link_into(sim.port_named(at))})
      sim.counters().set_load(link, 0.5 * gbps / 400);
    port(at).levels[Metric::SPEED_GBPS] = far_port(at).levels[Metric::SPEED_GBPS] = gbps;
  }
  std::string cable(const std::string& at) const { return sim.name(sim.cable(at)); }
  std::string said(const std::string& at, const std::string& criterion) const {
    return said_of(result, cable(at), criterion);
  }
  double figure(const std::string& at, const std::string& criterion,
                const std::string& name) const {
    return outcome_of(result, cable(at), criterion).figures().at(name);
  }
  std::vector<std::string> failed() const { return with_verdict(result, "failed"); }
  std::vector<std::string> untested() const { return with_verdict(result, "untested"); }
  void expect_passed() const {
    EXPECT_EQ(result.verdict(), "passed") << ::testing::PrintToString(untested());
    EXPECT_THAT(failed(), IsEmpty());
  }

  sim::Simulation sim;
  api::Acceptance result;
  const std::string nic = "gpu-01:eth0";
  const std::string uplink = "leaf-0:swp9";

 private:
  void look() {
    for (const wire::Record& it : std::exchange(unread_, {}))
      seen_.add(sim.engine().evidence(), it);
    const std::array hosts = {*sim.topology().find_host("gpu-01"),
                              *sim.topology().find_host("gpu-02")};
    trial_->add(read_cables(sim.engine(), seen_, sim.resolved(), hosts, trial_->next_question()));
  }

  std::vector<wire::Record> unread_;
  SeenCables seen_;
  std::optional<Trial> trial_;
};

TEST_F(Rack, PassesWhenCleanAndLoadedForLongerThanTheAnalyzerRemembers) {
  sim.engine().set_following_up(false);
  run(40min);
  expect_passed();
  EXPECT_EQ(result.passed(), 16);
  EXPECT_TRUE(result.complete());
  EXPECT_THAT(untested(), IsEmpty());
  EXPECT_EQ(figure(uplink, "errors", "seconds_counted"), 2400);
  EXPECT_NEAR(figure(uplink, "load", "load_up"), sim::Counters::kUsualLoad, 0.002);
  // A NIC sends 50 probes a second and about as many answers, and receives the same.
  EXPECT_NEAR(figure(nic, "loss", "probes_sent"), 200 * 2400, 30 * 2400);
}

TEST_F(Rack, LeavesOutUplinksIfAskedTo) {
  Rules rules(5s);
  rules.uplinks = false;
  slow_down(uplink, 100);
  sim.run_for(15s);
  run(rules);
  expect_passed();
  EXPECT_EQ(result.cables_size(), 8);
}

TEST_F(Rack, ErrorsAreCountedOnceAndRememberedToTheEnd) {
  start(20min);
  watch(1min);
  damage(uplink, 3);
  watch(1min);
  damage(uplink, 4);
  finish();
  EXPECT_THAT(failed(), ElementsAre(cable(uplink) + " errors"));
  EXPECT_THAT(said(uplink, "errors"), HasSubstr("leaf-0:swp9 received 7 errors from"));
  EXPECT_EQ(result.passed(), 15);
}

TEST_F(Rack, ErrorsWithinTheLimitPass) {
  Rules rules(3min);
  rules.most_errors = 3;
  start(rules);
  watch(1min);
  damage(uplink, 3);
  finish();
  expect_passed();
  EXPECT_EQ(figure(uplink, "errors", "errors"), 3);
}

TEST_F(Rack, ErrorsInTheLastSecondsFail) {
  start();
  watch(175s);
  damage(nic, 1);
  finish();
  EXPECT_THAT(failed(), ElementsAre(cable(nic) + " errors"));
}

TEST_F(Rack, ErrorsThatASwitchPassedOnFailOnlyTheCableThatMadeThem) {
  start();
  watch(1min);
  damage(uplink, 50);
  port(nic).totals[Metric::RX_CRC_ERRORS] += 50;
  finish();
  EXPECT_THAT(failed(), ElementsAre(cable(uplink) + " errors"));
  EXPECT_THAT(said(nic, "errors"), StartsWith("untested: gpu-01:eth0 received 50 errors that may"));
}

TEST_F(Rack, WeakLightAndBitErrorsBeforeFecFail) {
  port(nic).levels[{Metric::RX_POWER_DBM, 2}] = -8;
  port(uplink).levels[Metric::PRE_FEC_BER] = 1e-4;
  run();
  EXPECT_THAT(failed(), ElementsAre(cable(nic) + " errors", cable(uplink) + " errors"));
  EXPECT_THAT(said(nic, "errors"), HasSubstr("-8.0 dBm"));
  EXPECT_THAT(said(uplink, "errors"), HasSubstr("1.0e-04 before FEC"));
}

TEST_F(Rack, AResetIsAGapUnlessThatIsAllowed) {
  for (const Duration allowed : {Duration(), Duration(30s)}) {
    Rules rules(3min);
    rules.longest_gap = allowed;
    start(rules);
    watch(1min);
    port(uplink).totals.clear();
    finish();
    EXPECT_THAT(failed(), IsEmpty());
    if (allowed > Duration()) break;
    EXPECT_THAT(untested(), ElementsAre(cable(uplink) + " errors"));
    EXPECT_THAT(said(uplink, "errors"), EndsWith("its counters were reset"));
  }
  expect_passed();
}

TEST_F(Rack, ACounterThatIsAbsentOrStuckClearsNothing) {
  for (const Metric::Id it :
       {Metric::RX_ERRORS, Metric::RX_CRC_ERRORS, Metric::FEC_UNCORRECTABLE_BLOCKS})
    port(nic).per_second.erase(it);
  port(nic).per_second.erase(Metric::LINK_DOWNS);
  far_port(nic).per_second.erase(Metric::LINK_DOWNS);
  port(uplink).ceilings[Metric::RX_CRC_ERRORS] = 255;
  port(uplink).totals[Metric::RX_CRC_ERRORS] = 255;
  sim.run_for(30s);
  run();
  EXPECT_THAT(untested(), ElementsAre(cable(nic) + " errors", cable(nic) + " flaps",
                                      cable(uplink) + " errors"));
  EXPECT_EQ(said(nic, "errors"), "untested: gpu-01:eth0 does not count errors");
  EXPECT_THAT(said(uplink, "errors"), HasSubstr("ceiling"));
  EXPECT_EQ(result.verdict(), "untested");
}

TEST_F(Rack, ASlowLinkFailsEvenIfItIsMendedInTheRun) {
  slow_down(uplink, 100);
  start();
  watch(1min);
  slow_down(uplink, 400);
  finish();
  EXPECT_THAT(failed(), ElementsAre(cable(uplink) + " speed"));
  EXPECT_THAT(said(uplink, "speed"), HasSubstr("runs at 100 Gb/s, and the topology says 400"));
}

TEST_F(Rack, OneFlapFailsItsCableAlone) {
  start();
  watch(1min);
  sim.inject({.kind = FaultKind::kDown, .at = sim.cable(uplink), .lasting = 3s});
  finish();
  EXPECT_THAT(failed(), ElementsAre(cable(uplink) + " flaps"));
  EXPECT_EQ(figure(uplink, "flaps", "link_downs"), 1);
}

TEST_F(Rack, ACableThatIsDownFails) {
  sim.inject({.kind = FaultKind::kDown, .at = sim.cable(nic)});
  sim.run_for(30s);
  run();
  EXPECT_THAT(failed(), ElementsAre(cable(nic) + " speed", cable(nic) + " flaps"));
}

TEST_F(Rack, ButNotForItsDeadLeaf) {
  sim.inject({.kind = FaultKind::kDown, .at = sim.device("leaf-0")});
  sim.run_for(30s);
  run(5s);
  EXPECT_THAT(failed(), IsEmpty());
  EXPECT_THAT(said(nic, "speed"), HasSubstr("untested: a device at its end has been down"));
}

TEST_F(Rack, ACableThatComesUpOnlyAfterTheStartFails) {
  sim.inject({.kind = FaultKind::kDown, .at = sim.cable(uplink), .lasting = 2min});
  sim.run_for(30s);
  run(10min);
  EXPECT_THAT(failed(), ElementsAre(cable(uplink) + " flaps"));
}

TEST_F(Rack, TooLittleLoadOneWayIsUntested) {
  sim.counters().set_load(link_into(sim.port_named(nic)), 0.05);
  sim.run_for(1min);
  run();
  EXPECT_THAT(untested(), ElementsAre(cable(nic) + " load"));
  EXPECT_EQ(said(nic, "load"),
            "untested: carried too little: 40% of 400 Gb/s from gpu-01:eth0, and 5.0% back");
  Rules rules(3min);
  ASSERT_TRUE(rules.choose({}, {"load"}));
  run(rules);
  expect_passed();
}

TEST_F(Rack, SilentLossFailsItsCableAloneThoughItsIncidentIsResolved) {
  start(6min);
  watch(30s);
  sim.inject({.at = sim.link(uplink), .loss = 0.05, .lasting = 40s});
  finish();
  ASSERT_THAT(sim.open(), IsEmpty());
  EXPECT_THAT(failed(), ElementsAre(cable(uplink) + " loss"));
  EXPECT_THAT(outcome_of(result, cable(uplink), "loss").incidents(),
              ElementsAre(sim.all().at(0).id()));
  EXPECT_EQ(result.passed(), 15) << ::testing::PrintToString(untested());
}

TEST_F(Rack, AFaultElsewhereFailsNothing) {
  sim.inject({.at = sim.cable("leaf-1:swp9"), .loss = 0.2, .after = 30s});
  start();
  watch(1min);
  damage("leaf-1:swp10", 1000);
  finish();
  expect_passed();
  EXPECT_GT(figure(uplink, "loss", "probes_set_aside"), 0);
}

TEST_F(Rack, FaultsThatWereOverJustBeforeTheRunFailNothing) {
  sim.inject({.at = sim.link(uplink), .loss = 0.05, .lasting = 40s});
  sim.inject(
      {.kind = FaultKind::kDown, .at = sim.cable("gpu-02:eth1"), .after = 30s, .lasting = 8s});
  sim.run_for(40s);
  damage(nic, 100);
  sim.run_for(1s);
  ASSERT_FALSE(sim.open().empty());
  run(5min);
  expect_passed();
}

TEST_F(Rack, ALossySwitchLeavesItsCablesUntested) {
  sim.inject({.at = sim.device("spine-0"), .loss = 0.05});
  sim.run_for(1min);
  run();
  EXPECT_THAT(failed(), IsEmpty());
  EXPECT_THAT(said(uplink, "loss"), StartsWith("untested: a device at its end is suspected"));
  EXPECT_THAT(said(nic, "loss"), StartsWith("passed"));
}

TEST_F(Rack, AnAgentThatDiesForAWhileLeavesItsCablesUntested) {
  start(10min);
  watch(2min);
  sim.kill_agent("gpu-01");
  watch(2min);
  sim.start_agent("gpu-01");
  finish();
  EXPECT_THAT(failed(), IsEmpty());
  EXPECT_THAT(said(nic, "errors"),
              HasSubstr("of the run are missing from the errors of gpu-01:eth0"));
  EXPECT_THAT(said(nic, "loss"), EndsWith("the agent on gpu-01 is silent"));
  EXPECT_THAT(said(nic, "flaps"), StartsWith("passed"));
  EXPECT_THAT(untested(), Each(StartsWith("gpu-01:")));
}

TEST_F(Rack, ABriefOutageOfTheAnalyzerCostsNothingAndHidesNothing) {
  start(1h);
  watch(1min);
  damage(nic, 2);
  sim.run_for(4min);
  finish();
  EXPECT_THAT(failed(), ElementsAre(cable(nic) + " errors"));
  EXPECT_THAT(untested(), IsEmpty());
}

TEST_F(Rack, AnOutageLongerThanItsMemoryIsAGap) {
  start(25min);
  watch(1min);
  sim.run_for(20min);
  finish();
  EXPECT_EQ(result.untested(), 16);
  for (const char* criterion : {"speed", "errors", "flaps", "load", "loss"})
    EXPECT_THAT(said(uplink, criterion), HasSubstr("of the run are missing"));
}

TEST_F(Rack, ARunThatIsCutShortKeepsItsFailuresAndPassesNothing) {
  start(12h);
  watch(1min);
  damage(nic, 2);
  watch(2min);
  stop();
  EXPECT_FALSE(result.complete());
  EXPECT_THAT(failed(), ElementsAre(cable(nic) + " errors"));
  EXPECT_THAT(with_verdict(result, "passed"), IsEmpty());
  EXPECT_THAT(said(uplink, "errors"), EndsWith("2 min 59 s; until then: 0 errors"));
  EXPECT_THAT(result.warnings(), Contains(EndsWith("nothing can pass. It was stopped.")));
}

TEST_F(Rack, TheShortFormIsOverInFiveSecondsAndClaimsNoMoreThanItSaw) {
  const Time began = sim.now();
  run(5s);
  EXPECT_EQ(sim.now() - began, 5s);
  expect_passed();
  for (const char* criterion : {"errors", "flaps", "load"})
    EXPECT_THAT(said(nic, criterion), StartsWith("untested"));
  EXPECT_THAT(result.warnings(), Contains(HasSubstr("short form")));
}

TEST_F(Rack, TheShortFormFailsLossThatGoesOnWheneverItStarts) {
  const auto fault = sim.inject({.at = sim.link(nic), .loss = 0.03});
  sim.run_for(30s);
  for (int phase = 0; phase < 5; ++phase, sim.run_for(1s)) {
    run(5s);
    EXPECT_THAT(failed(), ElementsAre(cable(nic) + " loss"));
  }
  sim.heal(fault);
  run(5s);
  EXPECT_THAT(failed(), IsEmpty());
  EXPECT_THAT(said(nic, "loss"), HasSubstr("not yet known to be over"));
  sim.run_until_resolved(5min);
  run(5s);
  expect_passed();
}

TEST_F(Rack, TheShortFormDoesNotPassAHostWhoseAgentHasJustDied) {
  sim.kill_agent("gpu-01");
  sim.run_for(12s);
  run(5s);
  EXPECT_THAT(said(nic, "loss"), StartsWith("untested: its host's agent has not been heard"));
  EXPECT_EQ(result.verdict(), "untested");
}

class RackWithNoPollers : public Rack {
 protected:
  RackWithNoPollers() : Rack(build(kFabric), {.polls_switches = false}) {}
};

TEST_F(RackWithNoPollers, HasOnlyWhatItsNicsCanShow) {
  run();
  EXPECT_EQ(result.untested(), 16);
  EXPECT_EQ(said(nic, "errors"), "untested: leaf-0:swp1 is not read: its switch is not polled");
  for (const char* criterion : {"speed", "flaps", "load"}) {
    EXPECT_THAT(said(nic, criterion), StartsWith("passed"));
    EXPECT_THAT(said(uplink, criterion), StartsWith("untested"));
  }
}

Topology with_no_speeds() {
  wire::Topology message = build(kFabric).to_message();
  for (auto& cable : *message.mutable_cables()) cable.clear_speed_gbps();
  return Topology::from_message(message).value();
}

class RackOfNoStatedSpeed : public Rack {
 protected:
  RackOfNoStatedSpeed() : Rack(with_no_speeds()) {}
};

TEST_F(RackOfNoStatedSpeed, GoesByTheLinksBesideEachOrByTheFlag) {
  port(uplink).facts.set_transceiver("A");
  far_port(uplink).facts.set_transceiver("B");
  slow_down(uplink, 200);
  sim.run_for(15s);
  run(5s);
  EXPECT_THAT(failed(), ElementsAre(cable(uplink) + " speed"));
  EXPECT_THAT(said(uplink, "speed"), EndsWith("the links beside it run at 400"));
  Rules rules(5s);
  rules.speed_gbps = 800;
  run(rules);
  EXPECT_EQ(result.failed(), 16);
}

}  // namespace
}  // namespace fabricscope::acceptance
