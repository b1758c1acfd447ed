#include <gmock/gmock.h>

#include "collector/discovery/discovery.h"
#include "collector/store/store.h"
#include "tests/sim/fabrics.h"
#include "tests/sim/trace_feed.h"
#include "tests/support/plans.h"

namespace fabricscope::collector {
namespace {

using testing::cable_names;
using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using testing::kStart;
using ::testing::Not;
using ::testing::SizeIs;
using testing::survey_of;

uint64_t version_of(const Topology& topology) { return topology.to_message().version(); }

struct DrawnFromTraces : ::testing::Test {
  void start(const sim::Fabric& fabric, sim::TraceFeed::Habits habits = {}) {
    truth = sim::build(fabric);
    discovery.emplace(testing::no_file());
    feed.emplace(truth, *discovery, habits, 1);
  }
  sim::DrawingScore trace(uint32_t legs, Time now = kStart) {
    feed->trace(now, legs);
    drawn = discovery->draw();
    return feed->score(drawn);
  }

  Topology truth;
  std::optional<Discovery> discovery;
  std::optional<sim::TraceFeed> feed;
  Topology drawn;
};

TEST_F(DrawnFromTraces, EveryShapeIsExactHoweverItsSwitchesAnswer) {
  for (const sim::Shape shape : sim::kShapes) {
    for (const sim::TraceFeed::Habits habits :
         {sim::TraceFeed::Habits{}, {.loopbacks = true}, {.silent_share = 0.02}}) {
      start({shape, 256}, habits);
      const sim::DrawingScore score = trace(24);
      EXPECT_EQ(score.wrong + score.merged + score.split, 0U)
          << sim::name_of(shape) << ": " << score.text();
      // Parallel cables between switches that each answer from one address look like one.
      if (!habits.loopbacks) {
        EXPECT_EQ(score.missing, 0U) << sim::name_of(shape);
      }
    }
  }
}

TEST_F(DrawnFromTraces, OneGatewayOnEveryLeafDoesNotMakeThemOne) {
  start({sim::Shape::kRailOptimized, 128}, {.anycast = true});
  const sim::DrawingScore score = trace(24);
  EXPECT_TRUE(score.exact()) << score.text();
}

TEST_F(DrawnFromTraces, TracesAcrossAChangeOfRoutesDoNotJoinTwoSpines) {
  start({sim::Shape::kRailOptimized, 128});
  trace(24);
  sim::TraceFeed torn(truth, *discovery, {.straddling_share = 0.05}, 2);
  torn.trace(kStart, 24);
  EXPECT_EQ(version_of(discovery->draw()), version_of(drawn));
}

TEST_F(DrawnFromTraces, ADeadCableIsKeptForADayAndThenForgotten) {
  start({sim::Shape::kRailOptimized, 64});
  trace(32);
  const uint64_t whole = version_of(drawn);
  feed->routing.withdraw(LinkId{truth.link_count() - 1});
  const auto review_at = [&](Time now) {
    feed->register_nics(now);
    feed->trace(now, 64);
    return discovery->review(now);
  };
  for (const Duration later : {1h, 12h, 23h}) {
    EXPECT_FALSE(review_at(kStart + later));
  }
  EXPECT_EQ(version_of(discovery->draw()), whole);
  const auto after = review_at(kStart + 25h);
  ASSERT_TRUE(after);
  EXPECT_EQ(feed->score(after.value_or(Topology())).text(),
            "127 cables right, 0 wrong and 1 missing; 0 switches merged and 0 split");
}

TEST_F(DrawnFromTraces, TheStoreKeepsWhatGivesTheSameTopologyAfterAnyOutage) {
  start({sim::Shape::kThreeTier, 128});
  trace(24);
  const testing::Scratch scratch;
  testing::must(testing::must(open_sqlite_store(scratch.path() / "c.db"))
                    ->keep_sightings(discovery->sightings()));
  Discovery again(
      testing::no_file(),
      testing::must(testing::must(open_sqlite_store(scratch.path() / "c.db"))->sightings()));
  EXPECT_EQ(version_of(again.draw()), version_of(drawn));
  EXPECT_FALSE(again.review(kStart + 72h));
}

TEST_F(DrawnFromTraces, NicsThatAreBondedToTwoLeavesNeitherWaverNorSeemMiscabled) {
  truth = sim::build({sim::Shape::kDualTor, 64});
  for (const Topology& file : {testing::no_file(), truth}) {
    discovery.emplace(file);
    feed.emplace(truth, *discovery, sim::TraceFeed::Habits{.bonds = true}, 1);
    trace(64);
    const uint64_t version = version_of(drawn);
    for (int round = 0; round < 10; ++round) {
      trace(4);
      EXPECT_EQ(version_of(drawn), version);
    }
    EXPECT_THAT(drawn.displaced(), IsEmpty());
  }
}

struct DrawnFromSurveys : ::testing::Test {
  void hear(const wire::Survey& survey) { discovery.on_survey(now += 1min, survey); }
  void hear_all(const Topology& fabric, const std::function<void(wire::Survey::Port&)>& edit = {}) {
    for (const Device& device : fabric.devices()) {
      wire::Survey survey = survey_of(fabric, device.name, true, false);
      for (wire::Survey::Port& port : *survey.mutable_ports()) {
        if (edit) edit(port);
      }
      if (!device.is_host) hear(survey);
    }
  }
  void register_nic(const std::string& host, const std::string& port, const std::string& alias) {
    wire::Registration registration;
    wire::Nic& nic = *registration.add_nics();
    nic.set_port(port);
    nic.add_aliases(alias);
    discovery.on_registration(now, host, registration);
  }

  Time now = kStart;
  const Topology plan = testing::without_addresses(testing::make_topology());
  const Topology swapped = testing::with_swap(plan, "leaf-0:swp49", "leaf-0:swp51");
  Discovery discovery{plan};
};

TEST_F(DrawnFromSurveys, CablesThatAreAsPlannedChangeNothing) {
  hear_all(plan);
  EXPECT_EQ(version_of(discovery.draw()), version_of(plan));
}

TEST_F(DrawnFromSurveys, TheEndThatHasSeenASwapFirstIsBelieved) {
  hear_all(plan);
  hear(survey_of(swapped, "leaf-0", true, false));
  hear(survey_of(plan, "spine-0", true, false));
  const Topology drawn = discovery.draw();
  EXPECT_EQ(cable_names(drawn), cable_names(swapped));
  EXPECT_THAT(drawn.displaced(), SizeIs(2));

  hear_all(swapped);
  hear(survey_of(plan, "spine-1", true, false));
  hear(survey_of(plan, "spine-0", true, false));
  EXPECT_EQ(version_of(discovery.draw()), version_of(plan));
}

TEST_F(DrawnFromSurveys, AnUnpluggedCableIsNotTakenForARepair) {
  hear_all(swapped);
  hear_all(swapped, [](wire::Survey::Port& it) { it.clear_neighbour(); });
  EXPECT_EQ(cable_names(discovery.draw()), cable_names(swapped));
}

TEST_F(DrawnFromSurveys, ALinkThatFlapsLeavesTheVersionAlone) {
  discovery = Discovery(testing::no_file());
  hear_all(plan);
  const uint64_t version = version_of(discovery.draw());
  hear_all(plan, [](wire::Survey::Port& it) {
    if (it.name() == "swp49" || it.neighbour().port_names(0) == "swp49") it.clear_neighbour();
  });
  EXPECT_EQ(version_of(discovery.draw()), version);
  hear_all(plan);
  EXPECT_EQ(version_of(discovery.draw()), version);
}

TEST_F(DrawnFromSurveys, ANicThatIsMovedToItsOwnPlaneDoesNotJoinThePlanes) {
  discovery = Discovery(testing::no_file());
  const Topology planes =
      testing::without_addresses(testing::make_topology({.leaves_per_rail = 1, .spines = 0}));
  for (const PortId nic : planes.nics()) {
    register_nic(planes.device(planes.owner(nic)).name, planes.port(nic).name, "x");
    discovery.place(now, planes.port_name(nic));
  }
  for (const Topology& fabric :
       {testing::with_swap(planes, "gpu-02:eth0", "gpu-02:eth1"), planes}) {
    hear_all(fabric);
    EXPECT_EQ(cable_names(discovery.draw()), cable_names(fabric));
    for (const PortId from : fabric.nics()) {
      for (const PortId to : fabric.device(fabric.owner(far_end(from))).ports)
        discovery.on_delivery(now, fabric.port_name(from), fabric.port_name(far_end(to)), 1000);
    }
    EXPECT_EQ(cable_names(discovery.draw()), cable_names(fabric));
  }
}

TEST_F(DrawnFromSurveys, OtherWaysOfNamingAreNoMiscabling) {
  const std::vector<std::function<void(wire::Survey::Port&)>> habits = {
      [](auto& it) { it.mutable_neighbour()->mutable_device()->append(".example.com"); },
      [](auto& it) { it.mutable_neighbour()->mutable_device()->insert(0, "dc1-"); },
      [](auto& it) { it.mutable_neighbour()->set_port_names(0, "0c:42:a1:00:00:01"); },
      [](auto& it) { it.mutable_neighbour()->clear_device(); },
      [](auto& it) {
        it.mutable_name()->insert(0, "x");
        it.mutable_neighbour()->mutable_port_names(0)->insert(0, "x");
      },
      [](auto& it) {
        it.add_aliases(it.name());
        it.mutable_name()->insert(0, "x");
        it.mutable_neighbour()->mutable_port_names(0)->insert(0, "x");
      }};
  for (size_t at = 0; at < habits.size(); ++at) {
    discovery = Discovery(plan);
    hear_all(plan, habits[at]);
    EXPECT_EQ(version_of(discovery.draw()), version_of(plan)) << at;
  }
}

TEST_F(DrawnFromSurveys, ANicIsKnownByItsMacAddressWhateverItsHostIsCalled) {
  register_nic("gpu-01", "eth1", "0c:42:a1:00:00:01");
  wire::Survey survey = survey_of(plan, "leaf-0", true, false);
  survey.mutable_ports(0)->mutable_neighbour()->set_device("localhost");
  survey.mutable_ports(0)->mutable_neighbour()->set_port_names(0, "0C:42:A1:00:00:01");
  hear(survey);
  EXPECT_THAT(cable_names(discovery.draw()), Contains("gpu-01:eth1->leaf-0:swp1"));
}

TEST_F(DrawnFromSurveys, ACableInASparePortIsMovedThere) {
  wire::Survey survey = survey_of(plan, "leaf-0", true, false);
  survey.mutable_ports(2)->set_name("swp60");
  hear(survey);
  const Topology drawn = discovery.draw();
  EXPECT_THAT(cable_names(drawn), Contains("leaf-0:swp60->spine-0:swp1"));
  EXPECT_THAT(drawn.displaced(), SizeIs(1));
}

TEST_F(DrawnFromSurveys, PortsThatTheFileLeftUnnamedGetTheirNames) {
  discovery = Discovery(
      testing::with_cables(plan, [](wire::Topology::Cable& it) { it.mutable_b()->clear_name(); }));
  hear_all(plan);
  const Topology drawn = discovery.draw();
  EXPECT_EQ(cable_names(drawn), cable_names(plan));
  EXPECT_THAT(drawn.displaced(), IsEmpty());
}

TEST_F(DrawnFromSurveys, WithNoFileManagementAndPeerLinksAreLeftOut) {
  discovery = Discovery(testing::no_file());
  for (const char* host : {"gpu-01", "gpu-03"}) {
    register_nic(host, "eth0", "mlx5_0");
    discovery.place(now, nic_name(host, "eth0"));
  }
  hear_all(plan);
  wire::Survey survey = survey_of(plan, "leaf-0", true, false);
  for (const auto& [port, device] :
       {std::pair("eth0", "access-1"), {"swp40", "oob-1"}, {"swp41", "leaf-1"}}) {
    wire::Survey::Port& extra = *survey.add_ports();
    extra.set_name(port);
    extra.mutable_neighbour()->set_device(device);
    extra.mutable_neighbour()->add_port_names("swp42");
    extra.mutable_neighbour()->set_is_switch(true);
  }
  hear(survey);
  const Topology drawn = discovery.draw();
  EXPECT_EQ(drawn.summary(), "2 hosts, 6 switches, 2 NICs and 18 cables");
  EXPECT_THAT(cable_names(plan), IsSupersetOf(cable_names(drawn)));
}

TEST_F(DrawnFromSurveys, NamesThatCannotBeATopologysAreKeptOut) {
  discovery = Discovery(testing::no_file());
  hear_all(plan, [](wire::Survey::Port& it) {
    if (it.name() == "swp49") it.mutable_neighbour()->set_device("a:b");
    if (it.name() == "swp50") it.mutable_neighbour()->set_port_names(0, "x->y\x1b");
  });
  for (const std::string& name : cable_names(discovery.draw()))
    EXPECT_THAT(name, Not(::testing::ContainsRegex("a:b|x->y")));
  wire::Survey nameless;
  EXPECT_EQ(survey_problem(nameless), "its name is empty");
}

}  // namespace
}  // namespace fabricscope::collector
