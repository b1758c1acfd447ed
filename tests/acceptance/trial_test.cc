// Made-up logs and readings, for what the simulator does not model.
#include "analyzer/acceptance/readings.h"
#include "analyzer/acceptance/stamps.h"
#include "tests/acceptance/outcomes.h"

namespace fabricscope::acceptance {
namespace {

constexpr Time kNoon = from_micros(1'790'000'000'000'000);

// Three hosts of one leaf, in its ports as given.
class Cabling : public ::testing::Test {
 protected:
  void plug(const std::array<const char*, 3>& ports) {
    const DeviceId leaf = topology.add_device("leaf", false);
    for (const char* port : ports) {
      hosts.push_back(topology.add_device(fmt::format("gpu-{}", hosts.size() + 1), true));
      const Port planned{leaf, fmt::format("swp{}", hosts.size())};
      const Port nic{hosts.back(), "eth0"};
      if (port == nullptr || planned.name != port) topology.add_displaced({nic, planned});
      if (port != nullptr) {
        topology.add_cable(nic, {leaf, port}, 400, "",
                           planned.name == port ? Witness::kFile : Witness::kLldp);
      }
    }
  }

  // Of a flow from the last host to the first.
  void trace(int32_t hop, bool vague = false) {
    wire::PlanRecord& plan = *log.add_records()->mutable_plan();
    plan.set_agent("gpu-3");
    plan.set_version(1);
    wire::PlanRecord::Flow& flow = *plan.add_flows();
    flow.set_id(1);
    flow.set_src(number(topology.device(hosts[2]).ports[0]));
    flow.set_dst(number(topology.device(hosts[0]).ports[0]));
    wire::PathRecord& path = *log.add_records()->mutable_path();
    path.set_flow(1);
    path.add_hops(hop);
    path.set_vague_hops(vague ? 1 : 0);
  }

  api::Acceptance run() {
    wire::LogBatch batch;
    *batch.add_records()->mutable_topology() = topology.to_message();
    batch.MergeFrom(std::exchange(log, {}));
    uint64_t cursor = 0;
    for (wire::Record& it : *batch.mutable_records()) it.set_cursor(++cursor);
    analyzer::Engine engine;
    SeenCables seen;
    seen.set_confirmed(confirmed);
    Trial trial{Rules(5s)};
    for (const Time at : {kNoon, kNoon + 5s}) {
      wire::Record& tick = *batch.add_records();
      tick.mutable_tick();
      tick.set_cursor(++cursor);
      for (wire::Record& it : *batch.mutable_records()) it.set_at_us(to_micros(at));
      batch.set_head(cursor);
      engine.apply(batch);
      for (const wire::Record& it : batch.records()) seen.add(engine.evidence(), it);
      batch.clear_records();
      trial.add(read_cables(engine, seen, {}, hosts, trial.next_question()));
    }
    return trial.result("");
  }
  std::string of_the_third() { return said_of(run(), "gpu-3:eth0<->leaf:swp3", "cabling"); }

  Topology topology;
  std::vector<DeviceId> hosts;
  wire::LogBatch log;
  api::ConfirmedCables confirmed;
};

TEST_F(Cabling, TwoPlugsThatHaveChangedPlacesFailBothCables) {
  plug({"swp2", "swp1", "swp3"});
  const api::Acceptance result = run();
  EXPECT_THAT(with_verdict(result, "failed"),
              ElementsAre("gpu-1:eth0<->leaf:swp2 cabling", "gpu-2:eth0<->leaf:swp1 cabling"));
  EXPECT_THAT(said_of(result, "gpu-1:eth0<->leaf:swp2", "cabling"),
              EndsWith("have changed places"));
}

TEST_F(Cabling, ACableThatHasLostItsPortAndIsUnseenIsStillListed) {
  plug({"swp2", nullptr, "swp3"});
  const api::Acceptance result = run();
  EXPECT_THAT(with_verdict(result, "failed"), ElementsAre("gpu-1:eth0<->leaf:swp2 cabling"));
  EXPECT_THAT(said_of(result, "gpu-2:eth0<->leaf:swp2", "cabling"),
              StartsWith("untested: another cable is in leaf:swp2"));
}

TEST_F(Cabling, PassesOnlyOnATraceThatItsOwnPortAnswered) {
  plug({"swp1", "swp2", "swp3"});
  EXPECT_THAT(of_the_third(), StartsWith("untested"));
  for (const auto& [hop, vague, verdict] :
       {std::tuple(5, false, "passed"), std::tuple(5, true, "untested"),
        std::tuple(3, false, "untested"), std::tuple(-1, false, "untested")}) {
    trace(hop, vague);
    EXPECT_THAT(of_the_third(), StartsWith(verdict)) << hop << vague;
  }
}

TEST_F(Cabling, AnUplinkNeedsATraceEachWay) {
  plug({"swp1", "swp2", "swp3"});
  const DeviceId leaf = topology.find_device("leaf").value_or(DeviceId());
  const LinkId up =
      topology.add_cable({leaf, "swp49"}, {topology.add_device("spine", false), "swp1"});
  const auto said = [&](std::initializer_list<PortId> further) {
    trace(5);
    for (const PortId it : further)
      log.mutable_records()->rbegin()->mutable_path()->add_hops(static_cast<int32_t>(number(it)));
    return said_of(run(), "leaf:swp49<->spine:swp1", "cabling");
  };
  EXPECT_THAT(said({to_port(up)}), StartsWith("untested"));
  EXPECT_THAT(said({to_port(up), from_port(up)}), StartsWith("passed"));
}

TEST_F(Cabling, PassesOnLldpsWordForThisTopologyOnly) {
  plug({"swp1", "swp2", "swp3"});
  for (const bool it : {false, false, true}) confirmed.add_confirmed(it);
  confirmed.set_topology(topology_version_text(1));
  EXPECT_THAT(of_the_third(), StartsWith("untested"));
  confirmed.set_topology(topology_version_text(topology.to_message().version()));
  EXPECT_THAT(with_verdict(run(), "passed"), ElementsAre("gpu-3:eth0<->leaf:swp3 cabling"));
}

TEST_F(Cabling, IsUntestedWithNoFile) {
  plug({"swp1", "swp2", "swp3"});
  topology.mark_discovered();
  trace(5);
  EXPECT_EQ(of_the_third(), "untested: there is no topology file to compare with");
}

// One sound cable, in a run of five seconds.
class OneCable : public ::testing::Test {
 protected:
  OneCable() {
    cable.set_name("a<->b");
    cable.set_cabling("as_planned");
    cable.set_planned_gbps(400);
    for (api::EndReading* end : {cable.mutable_near(), cable.mutable_far()}) {
      end->set_port(end == cable.mutable_near() ? "a" : "b");
      end->set_gbps(400);
      end->set_probes_sent(1000);
    }
    readings.add_incidents("inc-1");
  }

  api::Blame& blame(const char* kind, double confidence) {
    api::Blame& it = *cable.add_blames();
    it.set_incident("inc-1");
    it.set_kind(kind);
    it.set_open(true);
    it.set_confidence(confidence);
    *it.mutable_last_seen_at() = to_stamp(kNoon + 2s);
    return it;
  }
  void look(Duration after) {
    *readings.mutable_at() = to_stamp(kNoon + after);
    trial.add(readings);
  }
  std::string verdict() {
    look(0s);
    look(5s);
    return trial.result("").verdict();
  }

  api::CableReadings readings;
  api::CableReading& cable = *readings.add_cables();
  Trial trial{Rules(5s)};
};

TEST_F(OneCable, Passes) { EXPECT_EQ(verdict(), "passed"); }

TEST_F(OneCable, FailsOnACertainDiagnosis) {
  blame("packet_loss", 0.99);
  EXPECT_EQ(verdict(), "failed");
}

TEST_F(OneCable, IsUntestedAsOneOfSeveralSuspects) {
  blame("packet_loss", 0.5);
  EXPECT_EQ(verdict(), "untested");
}

TEST_F(OneCable, IsClearedWhenTheDiagnosisMovesOn) {
  blame("packet_loss", 0.99);
  look(0s);
  cable.clear_blames();
  EXPECT_EQ(verdict(), "passed");
}

TEST_F(OneCable, IsNotFailedByCongestionWhichIsNoted) {
  blame("congestion", 1).set_loss_ratio(0.001);
  EXPECT_EQ(verdict(), "passed");
  EXPECT_THAT(trial.result("").warnings(), Contains(HasSubstr("(congestion, inc-1)")));
}

TEST_F(OneCable, IsUntestedWithLossThatHasNoPlace) {
  cable.mutable_far()->set_probes_lost(100);
  EXPECT_EQ(verdict(), "untested");
}

TEST_F(OneCable, IsUntestedWithTooFewProbes) {
  cable.mutable_far()->set_probes_sent(10);
  EXPECT_EQ(verdict(), "untested");
}

TEST_F(OneCable, IsUntestedWhenDisabled) {
  cable.mutable_near()->set_up(false);
  cable.mutable_far()->set_enabled(false);
  EXPECT_EQ(verdict(), "untested");
}

TEST_F(OneCable, FailsOnWhatIsOptional) {
  *cable.add_carrier_lost_at() = to_stamp(kNoon + 2s);
  EXPECT_EQ(verdict(), "failed");
  EXPECT_EQ(outcome_of(trial.result(""), "a<->b", "flaps").figures().at("link_downs"), 1);
}

TEST_F(OneCable, IsNeitherPassedNorFailedByOldEvidence) {
  cable.set_no_carrier(true);
  readings.set_stale("the collector is away");
  EXPECT_EQ(verdict(), "untested");
}

TEST_F(OneCable, IsUntestedIfTheEvidenceStandsStill) {
  look(0s);
  look(1s);
  EXPECT_FALSE(trial.is_over());
  EXPECT_EQ(trial.result("").verdict(), "untested");
}

TEST_F(OneCable, IsUntestedOnceItLeavesTheTopology) {
  look(0s);
  look(1s);
  readings.clear_cables();
  look(5s);
  EXPECT_THAT(said_of(trial.result(""), "a<->b", "speed"), StartsWith("untested: it has left"));
}

TEST_F(OneCable, DoesNotStandForAHostThatHasNone) {
  readings.add_hosts_without_cables("gpu-2");
  EXPECT_EQ(verdict(), "untested");
}

TEST_F(OneCable, CountsOnceThoughTwoRequestsTellOfIt) {
  *readings.add_cables() = cable;
  EXPECT_EQ(verdict(), "passed");
  EXPECT_EQ(outcome_of(trial.result(""), "a<->b", "loss").figures().at("probes_sent"), 4000);
}

TEST(Rules, RefuseAChoiceThatMeansNothing) {
  EXPECT_THAT(Rules(1h).choose({"sped"}, {}).error().message, HasSubstr("they are cabling, speed"));
  EXPECT_FALSE(Rules(1h).choose({"load"}, {"load"}));
  EXPECT_FALSE(Rules(1h).choose({}, {"all"}));
  Rules rules(5s);
  EXPECT_FALSE(rules.waits_for_readings());
  EXPECT_TRUE(rules.choose({"all"}, {"load"}));
  EXPECT_EQ(rules.need(Criterion::kLoad), Need::kIgnored);
  EXPECT_TRUE(rules.waits_for_readings());
}

}  // namespace
}  // namespace fabricscope::acceptance
