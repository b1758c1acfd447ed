#include "analyzer/cli/render.h"
#include "analyzer/engine.h"
#include "analyzer/topology/shape.h"
#include "proto/fabric.pb.h"
#include "tests/sim/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;
using WireCable = wire::Topology::Cable;

// A working topology, as the collector makes it from a plan and what is seen.
class SeenFabric {
 public:
  explicit SeenFabric(const sim::Fabric& fabric = {sim::Shape::kRailOptimized, 64, 1, 4})
      : plan_(sim::build(fabric)), planned_(plan_.to_message()) {
    for (int at = 0; at < planned_.cables_size(); ++at)
      planned_.mutable_cables(at)->set_label(fmt::format("C{}", at));
    for (wire::Topology::Device& it : *planned_.mutable_devices()) it.set_rack("R-" + it.name());
  }

  SeenFabric& sees(const std::string& a, const std::string& b,
                   WireCable::Witness witness = WireCable::LLDP) {
    WireCable& cable = seen_.emplace_back();
    *cable.mutable_a() = take(a);
    *cable.mutable_b() = take(b);
    cable.set_witness(witness);
    return *this;
  }
  SeenFabric& sees_swapped(const std::string& a, const std::string& b) {
    return sees(planned_end(a), b).sees(planned_end(b), a);
  }
  SeenFabric& lacks(const std::string& port) {
    take(port);
    return *this;
  }
  std::string planned_end(const std::string& port) const {
    return plan_.port_name(far_end(must(plan_.port_named(port))));
  }

  wire::Topology with_file() const {
    wire::Topology message = planned_;
    message.clear_cables();
    for (int at = 0; at < planned_.cables_size(); ++at)
      *(displaced_.contains(at) ? message.add_displaced() : message.add_cables()) =
          planned_.cables(at);
    message.mutable_cables()->Add(seen_.begin(), seen_.end());
    return message;
  }
  wire::Topology with_corrected_file() const {
    wire::Topology message = with_file();
    message.clear_displaced();
    return message;
  }
  wire::Topology discovered(WireCable::Witness witness = WireCable::LLDP) const {
    wire::Topology message = with_corrected_file();
    message.set_discovered(true);
    for (WireCable& it : *message.mutable_cables()) it.set_witness(witness);
    return message;
  }

 private:
  wire::Topology::Port take(const std::string& name) {
    const auto port = plan_.find_port(name);
    if (!port) {
      wire::Topology::Port spare;
      spare.set_device(number(plan_.find_device(name.substr(0, name.find(':'))).value()));
      spare.set_name(name.substr(name.find(':') + 1));
      return spare;
    }
    const int cable = static_cast<int>(number(*port) / 2);
    displaced_.insert(cable);
    return number(*port) % 2 == 0 ? planned_.cables(cable).a() : planned_.cables(cable).b();
  }

  Topology plan_;
  wire::Topology planned_;
  std::set<int> displaced_;
  std::vector<WireCable> seen_;
};

class Miscabling : public ::testing::Test {
 protected:
  void log_for(Duration length, const wire::Topology& topology) {
    wire::LogBatch batch;
    const auto add = [&]() -> wire::Record& {
      wire::Record& record = *batch.add_records();
      record.set_cursor(++cursor_);
      record.set_at_us(to_micros(now_));
      return record;
    };
    *add().mutable_topology() = must(Topology::from_message(topology)).to_message();
    for (const Time end = now_ + length; now_ < end; now_ += 1s) add().mutable_tick();
    batch.set_head(cursor_);
    engine.apply(batch);
  }

  std::vector<api::Incident> open() const { return engine.tracker().open(); }
  std::vector<std::string> summaries() const {
    std::vector<std::string> texts;
    for (const api::Incident& it : open()) texts.push_back(it.severity() + ": " + it.summary());
    return texts;
  }
  std::vector<std::string> suspects() const {
    const api::Incident incident = open().at(0);
    std::vector<std::string> names;
    for (const api::Suspect& it : incident.suspects()) names.push_back(it.name());
    return names;
  }
  std::string last_resolution() {
    const std::vector<api::Incident> resolved = engine.take_resolved();
    return resolved.empty() ? "" : resolved.back().timeline().rbegin()->text();
  }

  Engine engine;

 private:
  Time now_ = testing::kStart;
  uint64_t cursor_ = 0;
};

TEST_F(Miscabling, ASwappedPairIsOneIncidentThatSaysWhichPlugsToExchange) {
  log_for(5min, SeenFabric().with_file());
  EXPECT_THAT(open(), IsEmpty());

  log_for(10s, SeenFabric().sees_swapped("leaf-0:swp1", "leaf-1:swp1").with_file());
  ASSERT_THAT(summaries(),
              ElementsAre("ticket: The plugs in gpu-01:eth0 and gpu-01:eth1 have changed places"));
  EXPECT_THAT(suspects(),
              UnorderedElementsAre("gpu-01:eth0<->leaf-1:swp1", "gpu-01:eth1<->leaf-0:swp1"));
  const api::Incident incident = open()[0];
  EXPECT_EQ(incident.kind(), "miscabling");
  EXPECT_THAT(incident.advice(),
              AllOf(HasSubstr("Exchange the plugs in gpu-01:eth0 (rack R-gpu-01, cable C1) and "
                              "gpu-01:eth1 (rack R-gpu-01, cable C0)."),
                    HasSubstr("correct the topology file")));
  EXPECT_THAT(cli::render_explanation(incident, testing::kStart),
              AllOf(HasSubstr("The topology file has gpu-01:eth0<->leaf-0:swp1, labelled C0."),
                    HasSubstr("LLDP shows gpu-01:eth0<->leaf-1:swp1.")));
  EXPECT_THAT(cli::render_shape(describe_shape(engine.evidence().topology())),
              HasSubstr("Not as the topology file has them\n  - The plugs in gpu-01:eth0 and"));

  log_for(2s, SeenFabric().with_file());
  EXPECT_THAT(open(), IsEmpty());
  EXPECT_THAT(last_resolution(), HasSubstr("now as the topology file has them"));
}

TEST_F(Miscabling, HalfASwapGrowsAndACorrectedFileResolvesIt) {
  SeenFabric fabric;
  log_for(1min, fabric.sees("gpu-01:eth0", "leaf-1:swp1", WireCable::TRACES).with_file());
  ASSERT_THAT(summaries(), ElementsAre(HasSubstr("gpu-01:eth1 seem to have changed places")));
  EXPECT_THAT(suspects(), SizeIs(2));
  const std::string id = open()[0].id();

  log_for(1min, fabric.sees("gpu-01:eth1", "leaf-0:swp1").with_file());
  ASSERT_THAT(summaries(), ElementsAre(HasSubstr("gpu-01:eth1 have changed places")));
  EXPECT_EQ(open()[0].id(), id);
  EXPECT_THAT(open()[0].timeline(), SizeIs(2));
  EXPECT_EQ(last_resolution(), "");

  log_for(2s, fabric.with_corrected_file());
  EXPECT_THAT(last_resolution(), HasSubstr("file has been changed"));
}

TEST_F(Miscabling, OnlyWhatJoinsOtherDevicesThanPlannedIsATicket) {
  SeenFabric fabric;
  fabric.sees_swapped("leaf-0:swp1", "leaf-0:swp2").sees("gpu-03:eth1", "leaf-1:swp99");
  fabric.sees_swapped(fabric.planned_end("spine-0:swp3"), fabric.planned_end("spine-1:swp3"));
  fabric.sees("gpu-04:eth2", "leaf-3:swp99");
  log_for(10s, fabric.with_file());
  EXPECT_THAT(
      summaries(),
      UnorderedElementsAre(
          "info: The plugs in leaf-0:swp1 and leaf-0:swp2 have changed places",
          "info: The cable from gpu-03:eth1 is in leaf-1:swp99, and should be in leaf-1:swp3",
          HasSubstr("info: The plugs in leaf-2:"),
          "ticket: The cable from gpu-04:eth2 is in leaf-3:swp99, and should be in leaf-2:swp4"));
}

TEST_F(Miscabling, PartsOfARingBecomeOneIncident) {
  SeenFabric fabric;
  fabric.sees("gpu-01:eth0", "leaf-1:swp1").sees("gpu-01:eth2", "leaf-3:swp1");
  log_for(10s, fabric.with_file());
  EXPECT_THAT(open(), SizeIs(2));
  fabric.sees("gpu-01:eth1", "leaf-2:swp1").sees("gpu-01:eth3", "leaf-0:swp1");
  log_for(10s, fabric.with_file());
  ASSERT_THAT(summaries(), ElementsAre(HasSubstr("4 plugs are in each other's ports")));
  EXPECT_THAT(suspects(), SizeIs(4));
  EXPECT_THAT(open()[0].advice(),
              HasSubstr("the plug in gpu-01:eth0 (rack R-gpu-01, cable C1) to gpu-01:eth1 ("));
  EXPECT_THAT(last_resolution(), HasSubstr("part of " + open()[0].id()));
}

TEST_F(Miscabling, AFileThatIsWrongEverywhereGivesFewIncidents) {
  SeenFabric fabric;
  const auto swap_on = [&](int host) {
    fabric.sees_swapped(fmt::format("gpu-{:02}:eth0", host), fmt::format("gpu-{:02}:eth1", host));
  };
  swap_on(16);
  log_for(10s, fabric.with_file());
  for (int host = 1; host < 16; ++host) swap_on(host);
  log_for(10s, fabric.with_file());
  ASSERT_THAT(open(), SizeIs(9));
  EXPECT_THAT(summaries().front(), HasSubstr("gpu-16"));
  EXPECT_EQ(summaries().back(),
            "ticket: The cabling differs from the topology file in 8 more places");
  EXPECT_EQ(last_resolution(), "");
  log_for(2s, fabric.with_corrected_file());
  EXPECT_THAT(open(), IsEmpty());
}

TEST_F(Miscabling, WithNoFileTheOddOneOutWaitsForASteadyTopology) {
  SeenFabric fabric({sim::Shape::kRailOnly, 64});
  log_for(4min, fabric.discovered());
  fabric.sees_swapped("gpu-03:eth1", "gpu-03:eth5");
  log_for(4min, fabric.with_corrected_file());
  log_for(170s, fabric.discovered(WireCable::TRACES));
  log_for(170s, fabric.discovered());
  EXPECT_THAT(open(), IsEmpty());
  log_for(20s, fabric.discovered());
  ASSERT_THAT(summaries(), ElementsAre(HasSubstr("are on each other's rails")));
  EXPECT_THAT(suspects(), ElementsAre("gpu-03:eth1", "gpu-03:eth5"));
  EXPECT_LT(open()[0].suspects(0).confidence(), 0.9);

  log_for(4min, fabric.discovered(WireCable::TRACES));
  EXPECT_THAT(open(), SizeIs(1));
  EXPECT_EQ(last_resolution(), "");
  log_for(4min, SeenFabric({sim::Shape::kRailOnly, 64}).discovered());
  EXPECT_THAT(last_resolution(), HasSubstr("no longer the odd one out"));
}

TEST_F(Miscabling, ALeafShortOfAnUplinkIsNamedOnlyWhereUplinksCanBeCounted) {
  const sim::Fabric doubled{sim::Shape::kTwoTier, 32, 2, 4};
  wire::Topology short_of_one =
      SeenFabric(doubled).lacks("leaf-2:swp9").discovered(WireCable::TRACES);
  log_for(4min, short_of_one);
  EXPECT_THAT(summaries(),
              ElementsAre("ticket: leaf-2 has 7 uplinks, and most of its tier have 8"));

  // The one cable that is left stands for both, if the spine answers from its loopback.
  const Topology exact = must(Topology::from_message(short_of_one));
  const int twin = static_cast<int>(number(must(exact.port_named("leaf-2:swp10"))) / 2);
  short_of_one.mutable_cables(twin)->mutable_b()->set_loose(true);
  log_for(4min, short_of_one);
  EXPECT_THAT(open(), IsEmpty());

  // Too few flows leave a leaf with one NIC to be sure of finding every uplink.
  SeenFabric sparse(doubled);
  for (int port = 2; port <= 9; ++port) sparse.lacks(fmt::format("leaf-2:swp{}", port));
  log_for(4min, sparse.discovered(WireCable::TRACES));
  EXPECT_THAT(open(), IsEmpty());
  log_for(4min, sparse.discovered());
  EXPECT_THAT(summaries(), ElementsAre(HasSubstr("leaf-2 has 7 uplinks")));
}

TEST_F(Miscabling, NothingIsOddAboutStandIns) {
  for (SeenFabric& fabric : std::vector{
           SeenFabric({sim::Shape::kRailOnly, 64}).sees_swapped("gpu-03:eth1", "gpu-03:eth5"),
           SeenFabric({sim::Shape::kTwoTier, 32, 1, 4}).lacks("leaf-2:swp9")}) {
    wire::Topology message = fabric.discovered();
    EXPECT_THAT(find_odd_cabling(must(Topology::from_message(message))), Not(IsEmpty()));
    for (wire::Topology::Device& it : *message.mutable_devices()) {
      if (!it.is_host()) it.set_standing(wire::Topology::Device::GROUP);
    }
    log_for(4min, message);
    EXPECT_THAT(open(), IsEmpty());
  }
}

}  // namespace
}  // namespace fabricscope::analyzer
