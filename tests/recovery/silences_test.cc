#include "tests/recovery/matchers.h"
#include "tests/recovery/operated.h"

namespace fabricscope::recovery {
namespace {

using sim::FaultKind;

// It would act on anything, at once.
constexpr const char* kEagerPolicy =
    "{mode: live, hooks: [{name: tell, effect: notify, for_seconds: 0, min_confidence: 0.6, "
    "command: [tell], kinds: [packet_loss, black_hole, link_down, link_flap, agent_silent, "
    "misconfiguration, latency]}]}";

class Maintenance : public ::testing::Test {
 protected:
  static sim::Options counted() {
    sim::Options options = small_fabric();
    options.counters.emplace();
    return options;
  }

  // Runs, and notes each incident that is ever a page or a ticket.
  void watch(Duration duration) {
    fabric.run_until(
        [&] {
          for (const api::Incident& it : fabric.incidents()) {
            if (it.severity() != "info") alerts.insert(it.kind() + " " + it.suspects(0).name());
          }
          return false;
        },
        duration);
  }
  void take_down(const std::string& name, Duration length) {
    fabric.sim.inject({.kind = FaultKind::kDown, .at = fabric.sim.device(name), .lasting = length});
  }
  void list_in_slurm(const collector::MaintainedHosts& hosts) {
    fabric.sim.collector().follow_maintenance(fabric.sim.now(), "slurm", {hosts});
  }

  Operated fabric{kEagerPolicy, counted()};
  std::set<std::string> alerts;
};

TEST_F(Maintenance, AnAnnouncedRebootPagesNobodyAndAnotherHostsDoes) {
  const std::string id = fabric.silence({"gpu-[01-04]"}, 4min);
  for (const char* host : {"gpu-01", "gpu-02", "gpu-03", "gpu-04"}) take_down(host, 3min);
  watch(8min);
  EXPECT_THAT(alerts, IsEmpty()) << fabric.told();
  EXPECT_THAT(fabric.calls, IsEmpty());
  EXPECT_FALSE(fabric.recovery().status(fabric.moment()).has_breaker());
  const api::Silence silence = fabric.silence_named(id);
  EXPECT_THAT(silence.held_back(), SizeIs(4));
  EXPECT_EQ(silence.verdict(), "as_before") << silence.DebugString();
  EXPECT_EQ(silence.after().cables_probed(), 16);

  fabric.silence({"gpu-01"}, 4min);
  take_down("gpu-05", 2min);
  watch(1min);
  EXPECT_THAT(alerts, ElementsAre("agent_silent gpu-05"));
  EXPECT_THAT(fabric.calls, SizeIs(1));
}

TEST_F(Maintenance, ARollingSpineUpgradePagesNobody) {
  std::vector<std::string> ids;
  for (const char* spine : {"spine-0", "spine-1", "spine-2", "spine-3"}) {
    ids.push_back(fabric.silence({spine}, 1h));
    watch(5s);
    take_down(spine, 2min);
    watch(130s);
    must(fabric.recovery().end_silence(fabric.moment(), ids.back(), order_by("root")));
    watch(80s);
  }
  watch(4min);
  EXPECT_THAT(fabric.sim.verdicts(), Contains("link_down spine-3"));
  EXPECT_THAT(alerts, IsEmpty()) << fabric.told();
  EXPECT_THAT(fabric.calls, IsEmpty());
  for (const std::string& id : ids)
    EXPECT_EQ(fabric.silence_named(id).verdict(), "as_before")
        << fabric.silence_named(id).DebugString();
}

TEST_F(Maintenance, ALeafCoversItsHostsLinksAndNoOthers) {
  fabric.silence({"leaf-0"}, 5min);
  take_down("leaf-0", 2min);
  fabric.lose("gpu-01:eth1");
  watch(7min);
  EXPECT_THAT(alerts, ElementsAre("packet_loss gpu-01:eth1->leaf-1:swp1")) << fabric.told();
}

TEST_F(Maintenance, WhatTheWorkLeftBrokenIsNewsWhenItExpires) {
  const std::string id = fabric.silence({"spine-0"}, 3min);
  fabric.lose("leaf-0:swp5");
  fabric.sim.inject({.kind = FaultKind::kDown, .at = fabric.sim.cable("leaf-1:swp5")});
  for (const char* port : {"leaf-2:swp5", "spine-0:swp3"}) {
    sim::PortModel& model = fabric.sim.counters().port(fabric.sim.port_named(port));
    model.levels[Metric::SPEED_GBPS] = 200;
  }
  watch(100s);
  fabric.restart();
  watch(80s);
  EXPECT_THAT(alerts, IsEmpty());
  EXPECT_THAT(fabric.states(), Each("refused: silenced"));

  watch(40s);
  EXPECT_THAT(alerts, Contains("packet_loss leaf-0:swp5->spine-0:swp1"));
  EXPECT_THAT(alerts, Contains("link_down leaf-1:swp5<->spine-0:swp2"));
  EXPECT_THAT(fabric.calls, SizeIs(2)) << fabric.told();
  watch(5min);
  const api::Silence silence = fabric.silence_named(id);
  EXPECT_EQ(silence.verdict(), "worse");
  EXPECT_THAT(silence.changes(), Contains("leaf-1:swp5<->spine-0:swp2 was up, and is down."));
  EXPECT_THAT(silence.changes(),
              Contains("leaf-2:swp5<->spine-0:swp3 ran at 400 Gb/s, and runs at 200."));
  EXPECT_THAT(silence.changes(), Contains(HasSubstr("Across leaf-0:swp5<->spine-0:swp1")));
}

TEST_F(Maintenance, ARepairIsBetterAndItsFaultStaysOnTheRecord) {
  auto& facts = fabric.sim.counters().port(fabric.sim.port_named("spine-0:swp1")).facts;
  facts.set_transceiver("OLD1");
  fabric.lose("leaf-0:swp5");
  fabric.run_for(2min);
  const std::string id = fabric.silence({"spine-0:swp1->leaf-0:swp5"}, 1min);
  std::vector<api::Incident> open = fabric.sim.open();
  fabric.recovery().annotate_for_the_record(fabric.sim.now(), open);
  EXPECT_EQ(open.at(0).severity(), "page");
  EXPECT_EQ(fabric.incidents().at(0).silenced_by(), id);

  watch(20s);
  fabric.sim.heal();
  facts.set_transceiver("NEW2");
  watch(3min);
  EXPECT_THAT(alerts, IsEmpty());
  EXPECT_EQ(fabric.silence_named(id).verdict(), "better");
  EXPECT_THAT(fabric.silence_named(id).changes(),
              Contains("The transceiver of spine-0:swp1 was OLD1, and is NEW2."));
}

TEST_F(Maintenance, ASchedulersHostsAreSilencedWhileItListsThem) {
  list_in_slurm({{"GPU-02.example.org", "rebooting"}, {"login-1", "drained"}});
  take_down("gpu-02", 3min);
  watch(100s);
  fabric.restart();
  watch(85s);
  const api::Silence silence = fabric.silence_named("sil-");
  EXPECT_EQ(silence.source(), "slurm");
  EXPECT_THAT(silence.components(), ElementsAre("gpu-02"));
  EXPECT_THAT(testing::error_of(
                  fabric.recovery().end_silence(fabric.moment(), silence.id(), order_by("root"))),
              HasSubstr("until slurm takes"));
  list_in_slurm({});
  watch(3min);
  EXPECT_THAT(alerts, IsEmpty());
  EXPECT_THAT(must(fabric.recovery().journal().find_silences("", 9)), SizeIs(1));
  EXPECT_EQ(fabric.silence_named(silence.id()).verdict(), "as_before");

  take_down("gpu-02", 2min);
  watch(1min);
  EXPECT_THAT(alerts, ElementsAre("agent_silent gpu-02"));
}

TEST(Silences, HoldBackATrialAndCoverNothingBeforeTheyStart) {
  Operated fabric;
  api::SilenceRequest request;
  request.add_components("leaf-0");
  request.set_seconds(300);
  *request.mutable_starts_at() = to_timestamp(fabric.sim.now() + 3min);
  must(fabric.recovery().silence(fabric.moment(), request));
  fabric.lose("leaf-0:swp5");
  EXPECT_LE(fabric.run_until_calls(1, 3min), 70s);
  fabric.run_until_calls(2, 10min);
  EXPECT_NEAR(to_seconds(fabric.sim.now() - from_timestamp(request.starts_at())), 300, 2);
}

TEST(Silences, RefuseWhatTheyCannotCover) {
  Operated fabric;
  const auto error = [&](const char* component, uint32_t seconds = 60) {
    api::SilenceRequest request;
    request.add_components(component);
    request.set_seconds(seconds);
    return testing::error_of(fabric.recovery().silence(fabric.moment(), request));
  };
  EXPECT_THAT(error("spin-0"), HasSubstr("no device 'spin-0'; did you mean 'spine-0'?"));
  EXPECT_THAT(error("gpu-[07-09]"), HasSubstr("no device 'gpu-09'"));
  EXPECT_THAT(error("leaf-0:swp99"), HasSubstr("swp99"));
  EXPECT_THAT(error("leaf-0:swp5->spine-1:swp1"), HasSubstr("leaf-0:swp5<->spine-0:swp1"));
  EXPECT_THAT(error("leaf-0", 0), HasSubstr("must last from 1 s"));
  EXPECT_THAT(error("leaf-0", 31 * 86'400), HasSubstr("must last from 1 s"));
  EXPECT_THAT(fabric.recovery().journal().silences(), IsEmpty());
}

}  // namespace
}  // namespace fabricscope::recovery
