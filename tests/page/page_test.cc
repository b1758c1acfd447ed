#include <gmock/gmock.h>

#include "analyzer/page/device_view.h"
#include "analyzer/page/drawing.h"
#include "analyzer/page/fabric_map.h"
#include "analyzer/page/ranking.h"
#include "analyzer/page/search.h"
#include "common/base/timestamp.h"
#include "proto/jobs.pb.h"
#include "tests/sim/simulation.h"

namespace fabricscope::page {
namespace {

using sim::Shape;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

void expect_bounded_and_whole(const api::FabricMap& map, const Topology& topology) {
  std::map<uint32_t, size_t> widths;
  size_t devices = 0;
  for (const api::MapNode& it : map.nodes()) {
    EXPECT_LE(++widths[it.tier()], Drawing::kWidest);
    devices += it.devices();
  }
  EXPECT_EQ(devices, topology.devices().size());
  size_t cables = 0;
  for (const api::MapEdge& it : map.edges()) cables += it.cables();
  EXPECT_EQ(2 * cables, topology.link_count());
}

template <class Matches>
std::vector<std::string> names_of(const Matches& matches) {
  std::vector<std::string> names;
  for (const api::Match& it : matches) names.push_back(it.type() + " " + it.name());
  return names;
}

TEST(PageDrawing, EveryShapeIsBoundedAndLeavesNothingOut) {
  for (const Shape shape : sim::kShapes) {
    SCOPED_TRACE(sim::name_of(shape));
    const Topology topology = sim::build({shape, 8192});
    const Atlas atlas(topology);
    for (const bool opened : {false, true}) {
      Drawing drawing(topology, atlas, 100);
      for (uint32_t id = 0; id < topology.devices().size(); id += 7) {
        drawing.single_out(std::array{DeviceId{id}});
        if (opened && id % 5 == 0) drawing.open_around(DeviceId{id});
      }
      api::FabricMap map;
      drawing.draw(map);
      expect_bounded_and_whole(map, topology);
    }
  }
}

TEST(PageDrawing, PlanesAndPodsAreKeptApart) {
  const auto leaf_groups = [](Shape shape, const char* opened) {
    const Topology topology = sim::build({shape, 1024});
    const Atlas atlas(topology);
    Drawing drawing(topology, atlas, 4);
    if (const auto device = topology.find_device(opened)) drawing.open_around(*device);
    api::FabricMap map;
    drawing.draw(map);
    std::vector<std::string> groups;
    for (const api::MapNode& it : map.nodes()) {
      if (it.tier() == 1)
        groups.push_back(fmt::format("{} {}/{}", it.names(0), it.planes(), it.pods()));
    }
    return groups;
  };
  EXPECT_THAT(leaf_groups(Shape::kMultiPlane, ""),
              ElementsAre("leaf-0 1/0", "leaf-1 1/0", "leaf-2 1/0", "leaf-3 1/0"));
  EXPECT_THAT(leaf_groups(Shape::kThreeTier, "leaf-19"), ElementsAre("leaf-16 1/1", "leaf-0 1/15"));
}

TEST(PageRanking, SeverityComesBeforeJobsAndJobsBeforeCapacity) {
  std::vector<api::Incident> open;
  const auto add = [&](const char* id, const char* severity, uint32_t job_hosts, double left) {
    api::Incident& it = open.emplace_back();
    it.set_id(id);
    it.set_severity(severity);
    it.mutable_impact()->set_job_hosts(job_hosts);
    it.mutable_impact()->set_capacity_left(left);
  };
  add("e", "info", 900, 0.1);
  add("d", "ticket", 0, 0.9);
  add("c", "ticket", 0, 0.6);
  add("b", "page", 0, 0.2);
  add("a", "page", 16, 0.9);
  sort_gravest_first(open);
  std::string order;
  for (const api::Incident& it : open) order += it.id();
  EXPECT_EQ(order, "abcde");
}

TEST(PageMap, OpensAroundAFaultAndShowsOnlyFlowsThatCrossedIt) {
  sim::Simulation sim({.fabric = {Shape::kThreeTier, 256}, .noise = sim::Noise::none()});
  sim.warm_up();
  const analyzer::Evidence& evidence = sim.engine().evidence();
  const Atlas atlas(evidence.topology());
  const Focus on_port{.port = evidence.topology().find_port("leaf-9:swp10")};
  api::FabricMap map = draw_map(evidence, atlas, on_port, {}, 5);
  EXPECT_GT(map.flows(), 0);
  EXPECT_THAT(map.paths(), IsEmpty());

  const sim::Place link = sim.link("leaf-9:swp10");
  sim.inject({.at = link, .loss = 0.2});
  sim.run_until_incident(60s);
  sim.run_for(10s);
  ASSERT_EQ(sim.open().size(), 1);
  api::Incident incident = sim.open().front();
  map = draw_map(evidence, atlas, {.incident = incident}, {}, 5);
  expect_bounded_and_whole(map, evidence.topology());
  ASSERT_EQ(map.marks_size(), 1);
  EXPECT_THAT(map.nodes(map.marks(0).from()).names(), ElementsAre("leaf-9"));
  EXPECT_EQ(map.nodes(map.marks(0).to()).devices(), 1);
  EXPECT_TRUE(map.marks(0).one_way());
  ASSERT_EQ(map.paths_size(), 5);
  for (const api::MapPath& path : map.paths()) {
    EXPECT_GT(path.lost(), 0);
    EXPECT_THAT(path.steps(),
                Contains(::testing::Property(&api::MapPath::Step::link, sim.name(link))));
  }
  double sent = 0;
  double lost = 0;
  for (const api::MapSlot& it : map.series()) {
    if (it.from().seconds() < incident.opened_at().seconds() - 5) {
      EXPECT_EQ(it.lost(), 0);
    } else if (it.from().seconds() >= incident.opened_at().seconds()) {
      sent += it.sent();
      lost += it.lost();
    }
  }
  EXPECT_NEAR(lost / sent, 0.2, 0.08);

  const api::DeviceView leaf =
      describe_device(evidence, atlas, evidence.topology().owner(*on_port.port), {0, 3});
  EXPECT_EQ(leaf.cables(0).port(), "leaf-9:swp10");
  EXPECT_GT(leaf.cables(0).out().lost(), 0);
  EXPECT_EQ(leaf.cables(0).in().lost(), 0);
  EXPECT_EQ(leaf.next(), "3");

  *incident.mutable_opened_at() = to_timestamp(sim.now() - 2h);
  *incident.mutable_resolved_at() = to_timestamp(sim.now() - 1h);
  map = draw_map(evidence, atlas, {.incident = incident}, {}, 5);
  EXPECT_THAT(map.paths(), IsEmpty());
  EXPECT_THAT(map.notes(), ElementsAre(HasSubstr("no longer known")));
}

TEST(PageSearch, FindsEachKindOfNameAndTheNearestToAnUnknownOne) {
  sim::Simulation sim({.fabric = {Shape::kRailOptimized, 256}, .noise = sim::Noise::none()});
  api::JobDeclaration job;
  job.set_id("48213");
  job.set_name("Pretrain");
  job.add_hosts("gpu-01");
  ASSERT_TRUE(sim.declare(job));
  sim.run_for(3s);
  const Atlas atlas(sim.engine().evidence().topology());
  const auto find = [&](const char* query, Window window = {0, 3}) {
    return search(sim.engine().evidence(), atlas, {}, {}, query, window);
  };
  EXPECT_THAT(names_of(find("LEAF-1").matches()),
              ElementsAre("switch leaf-1", "switch leaf-10", "switch leaf-11"));
  EXPECT_EQ(find("LEAF-1").next(), "3");
  EXPECT_THAT(names_of(find("leaf-1", {3, 1}).matches()), ElementsAre("switch leaf-12"));
  EXPECT_THAT(find("leaf-1", {99, 1}).matches(), IsEmpty());
  EXPECT_THAT(names_of(find("gpu-07.example.com").matches()), ElementsAre("host gpu-07"));
  EXPECT_THAT(names_of(find("gpu-01:eth3->leaf-3:swp1").matches()),
              ElementsAre("port gpu-01:eth3"));
  EXPECT_THAT(names_of(find("10.0.0.1").matches()), ElementsAre("port leaf-0:swp1"));
  EXPECT_THAT(names_of(find("gpu-[01-04]").matches()), ElementsAre("hosts gpu-[01-04]"));
  EXPECT_THAT(names_of(find("pretr").matches()), ElementsAre("job 48213"));
  EXPECT_THAT(find("gpu-07").nearest(), IsEmpty());
  EXPECT_EQ(names_of(find("gup-17").nearest()).at(0), "host gpu-17");
  EXPECT_EQ(names_of(find("gpu-01:etg3").nearest()).at(0), "port gpu-01:eth3");
  EXPECT_THAT(names_of(find("48214").nearest()), ElementsAre("job 48213"));
}

TEST(PageSearch, TheNearestIsFoundAmongThousands) {
  const Topology topology = sim::build({Shape::kThreeTier, 16'384});
  EXPECT_EQ(nearest_devices(topology, Atlas(topology), "gpu_1873").at(0), "gpu-1873");
}

}  // namespace
}  // namespace fabricscope::page
