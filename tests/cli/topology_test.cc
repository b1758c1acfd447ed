#include "analyzer/cli/render.h"
#include "analyzer/topology/diff.h"
#include "analyzer/topology/export.h"
#include "analyzer/topology/shape.h"
#include "common/formats/host_list.h"
#include "common/formats/topology_file.h"
#include "common/import/importer.h"
#include "common/import/topology_writer.h"
#include "proto/fabric.pb.h"
#include "tests/sim/fabrics.h"
#include "tests/support/scratch.h"

namespace fabricscope::analyzer {
namespace {

using sim::Shape;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using testing::error_of;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::must;
using ::testing::UnorderedElementsAre;
using ::testing::UnorderedElementsAreArray;

// A fabric that a technician is let loose on.
class Recabled {
 public:
  explicit Recabled(const Topology& topology) : was_(topology), message_(topology.to_message()) {}

  // Of the fabric as it was built.
  wire::Topology::Port& end(const std::string& name) {
    const PortId id = must(was_.port_named(name));
    wire::Topology::Cable& cable = *message_.mutable_cables(static_cast<int>(number(id) / 2));
    return number(id) % 2 == 0 ? *cable.mutable_a() : *cable.mutable_b();
  }
  Recabled& exchange(const std::string& a, const std::string& b) {
    end(a).Swap(&end(b));
    return *this;
  }
  Recabled& unplug(const std::string& name) {
    message_.mutable_cables()->DeleteSubrange(
        static_cast<int>(number(must(was_.port_named(name))) / 2), 1);
    return *this;
  }
  wire::Topology& message() { return message_; }
  Topology done() const { return must(Topology::from_message(message_)); }

 private:
  const Topology& was_;
  wire::Topology message_;
};

std::vector<std::string> oddities_of(const Topology& topology) {
  const api::TopologyShape shape = describe_shape(topology);
  std::vector<std::string> texts;
  for (const api::Oddity& it : shape.oddities()) texts.push_back(it.text());
  return texts;
}

std::vector<std::string> changes_between(const Topology& before, const Topology& after) {
  const api::TopologyDiff diff = diff_topologies(before, after);
  std::vector<std::string> texts;
  for (const api::TopologyChange& it : diff.changes()) texts.push_back(it.text());
  return texts;
}

TEST(TopologyShape, EveryDesignIsToldForWhatItIsAndHasNothingOdd) {
  const auto outline = [](Shape shape) {
    const api::TopologyShape it = describe_shape(sim::build({shape, 256}));
    return fmt::format("{} tiers, {} planes, {} rails, {} odd", it.tiers_size(), it.planes(),
                       it.rails(), it.oddities_size());
  };
  EXPECT_EQ(outline(Shape::kTwoTier), "2 tiers, 1 planes, 0 rails, 0 odd");
  EXPECT_EQ(outline(Shape::kThreeTier), "3 tiers, 1 planes, 8 rails, 0 odd");
  EXPECT_EQ(outline(Shape::kRailOptimized), "2 tiers, 1 planes, 8 rails, 0 odd");
  EXPECT_EQ(outline(Shape::kRailOnly), "1 tiers, 8 planes, 8 rails, 0 odd");
  EXPECT_EQ(outline(Shape::kDualTor), "2 tiers, 1 planes, 0 rails, 0 odd");
  EXPECT_THAT(outline(Shape::kMultiPlane), ContainsRegex("2 tiers, 4 planes, . rails, 0 odd"));
  EXPECT_EQ(describe_shape(Topology()).planes(), 0);
}

TEST(TopologyShape, ALeafShortOfAnUplinkIsOddAndOversubscribed) {
  const Topology plan = sim::build({Shape::kTwoTier, 32, 1, 4});
  const Topology built = Recabled(plan).unplug("leaf-2:swp9").done();
  EXPECT_THAT(oddities_of(built),
              ElementsAre("leaf-2 has 7 uplinks, and most of its tier have 8."));
  EXPECT_THAT(cli::render_shape(describe_shape(built)),
              ContainsRegex("1 +4 +32 +31 +0 +1:1 to 1.14:1\n"));
}

TEST(TopologyShape, NicsOnEachOthersRailsAreOneOddity) {
  const Topology plan = sim::build({Shape::kRailOnly, 64});
  EXPECT_THAT(
      oddities_of(Recabled(plan).exchange("gpu-03:eth1", "gpu-03:eth5").done()),
      ElementsAre(
          "gpu-03:eth5 and gpu-03:eth1 are on each other's rails; exchange those two plugs."));
}

TEST(TopologyShape, ASpineWithAHostOnItIsStillASpine) {
  Topology fabric = sim::build({Shape::kTwoTier, 64, 1, 4});
  fabric.add_cable({fabric.add_device("manager", true), "ib0"},
                   {fabric.find_device("spine-0").value(), "swp99"});
  EXPECT_EQ(describe_shape(fabric).tiers(1).switches(), 8);
  EXPECT_THAT(oddities_of(fabric), IsEmpty());
  EXPECT_THAT(must(topology_as_slurm(fabric)),
              AllOf(HasSubstr("SwitchName=spine-0-hosts Nodes=manager\n"),
                    HasSubstr("SwitchName=spine-0 Switches=leaf-[0-7],spine-0-hosts\n")));
}

TEST(TopologyShape, AHostOfAnotherKindIsOnNoRail) {
  Topology fabric = sim::build({Shape::kRailOptimized, 256});
  fabric.add_cable({fabric.add_device("manager", true), "mlx5_0"},
                   {fabric.find_device("leaf-1").value(), "swp99"});
  EXPECT_THAT(oddities_of(fabric), IsEmpty());
}

TEST(TopologyShape, ANicOnTheWrongPlaneIsOddWhereLeavesTakeSeveralNames) {
  Topology fabric;
  const std::array planes = {fabric.add_device("a", false), fabric.add_device("b", false)};
  for (int host = 0; host < 5; ++host) {
    const DeviceId id = fabric.add_device(fmt::format("h{}", host), true);
    for (int nic = 0; nic < 4; ++nic)
      fabric.add_cable({id, fmt::format("eth{}", nic)},
                       {planes[host == 2 && nic == 0 ? 1 : nic % 2]});
  }
  fabric.add_device("spare", false);
  EXPECT_THAT(oddities_of(fabric),
              ElementsAre("h2:eth0 is on b, which has no way to the eth0 of most hosts.",
                          "No cable leads from any host to spare."));
}

TEST(TopologyDiff, OrderDomainsSpellingAndWhatIsUnknownAreNoChange) {
  const Topology plan = must(parse_topology(R"(
version: 1
devices: [{name: gpu-01, role: host, rack: A1}, {name: leaf, role: switch}]
links:
  - {a: {device: gpu-01, port: eth0}, b: {device: leaf, port: Ethernet1/1}, speed_gbps: 400}
  - {a: {device: gpu-01, port: eth1}, b: {device: leaf, port: Ethernet1/2}})",
                                            "plan"));
  const Topology seen = must(parse_topology(R"(
version: 1
devices: [{name: LEAF.example.com, role: switch}, {name: gpu-01.example.com, role: host}]
links:
  - {a: {device: LEAF.example.com, port: null}, b: {device: gpu-01.example.com, port: null}}
  - {a: {device: LEAF.example.com, port: Eth1/1}, b: {device: gpu-01.example.com, port: eth0}})",
                                            "seen"));
  EXPECT_THAT(changes_between(plan, seen), IsEmpty());
  EXPECT_THAT(changes_between(seen, plan), IsEmpty());
}

TEST(TopologyDiff, ASwappedPairIsOneChangeThatNamesThePlugsOnOneDevice) {
  const Topology plan = sim::build({Shape::kTwoTier, 32, 1, 4});
  EXPECT_THAT(changes_between(plan, Recabled(plan).exchange("leaf-0:swp9", "leaf-0:swp10").done()),
              ElementsAre("The plugs in leaf-0:swp9 and leaf-0:swp10 have changed places."));
  EXPECT_THAT(changes_between(plan, Recabled(plan).exchange("spine-0:swp1", "spine-0:swp2").done()),
              ElementsAre("The plugs in spine-0:swp1 and spine-0:swp2 have changed places."));
}

TEST(TopologyDiff, MovedGoneNewAndChangedAreToldApart) {
  const Topology plan = sim::build({Shape::kTwoTier, 32, 1, 4});
  Recabled built(plan);
  built.end("leaf-0:swp1").set_name("swp99");
  built.message().mutable_cables(1)->set_speed_gbps(200);
  built.unplug("leaf-3:swp16").message().add_devices()->set_name("spine-9");
  EXPECT_THAT(changes_between(plan, built.done()),
              UnorderedElementsAre("spine-9 is new.", HasSubstr("was 400 Gb/s, and is 200 Gb/s"),
                                   "gpu-01:eth0 led to leaf-0:swp1, and leads to leaf-0:swp99.",
                                   "leaf-3:swp16<->spine-7:swp4 is gone."));
}

TEST(TopologyExport, YamlAndJsonReadBackTheSameWhateverTheNames) {
  Topology odd;
  const DeviceId host = odd.add_device("no", true, {"A, 1: {x}", "010"});
  const DeviceId leaf = odd.add_device("l\u00e9af \"1\" \\ #\u2028x", false);
  odd.add_cable({host, "1", IpAddress::parse("fd00::1")}, {leaf, "null"}, 0.1, "- *a");
  odd.add_cable({host}, {leaf, "et-0/0/1:2"});
  for (const std::string& text : {topology_as_yaml(odd), topology_as_json(odd)}) {
    EXPECT_EQ(must(parse_topology(text, "out")).to_message().DebugString(),
              odd.to_message().DebugString())
        << text;
  }
  EXPECT_EQ(must(parse_topology(topology_as_yaml({}), "out")).link_count(), 0);
}

TEST(TopologyExport, DotImportsAsTheSameCabling) {
  const Topology plan = sim::build({Shape::kThreeTier, 64, 1, 4});
  EXPECT_THAT(
      changes_between(plan,
                      must(import_documents({{"plan.dot", must(topology_as_dot(plan))}})).topology),
      IsEmpty());
}

TEST(TopologyExport, SlurmGetsOneSwitchForEachSetOfNodes) {
  EXPECT_EQ(must(topology_as_slurm(sim::build({Shape::kRailOptimized, 32, 1, 4}))),
            "# leaf-0 stands for leaf-[0-3]\nSwitchName=leaf-0 Nodes=gpu-[01-04]\n"
            "# leaf-4 stands for leaf-[4-7]\nSwitchName=leaf-4 Nodes=gpu-[05-08]\n"
            "# spine-0 stands for spine-[0-3]\nSwitchName=spine-0 Switches=leaf-[0,4]\n");
}

TEST(TopologyExport, NamesThatWouldNotStayTextAreRefused) {
  Topology odd;
  const DeviceId host = odd.add_device("a Nodes=b", true);
  odd.add_cable({host}, {odd.add_device("leaf\\", false)});
  EXPECT_THAT(error_of(topology_as_slurm(odd)), HasSubstr("'a Nodes=b'"));
  EXPECT_THAT(error_of(topology_as_dot(odd)), HasSubstr("backslash"));
}

TEST(HostListCompression, ExpandsToWhatItWasGiven) {
  const std::vector<std::string> names = {"n9",    "n10", "n11",   "n08",   "n13",
                                          "login", "7",   "r1-n2", "r1-n3", "x12345678901"};
  EXPECT_THAT(compress_host_list(names),
              AllOf(HasSubstr("n[08,10-11,13]"), HasSubstr("r1-n[2-3]")));
  EXPECT_THAT(must(expand_host_list(compress_host_list(names))), UnorderedElementsAreArray(names));
}

TEST(HostNames, MatchInAnyLetterCase) {
  Topology topology;
  const DeviceId host = topology.add_device("GPU-01.Example.com", true);
  EXPECT_EQ(topology.find_host("gpu-01"), host);
  EXPECT_EQ(topology.find_host("gpu-01.example.com"), host);
  EXPECT_EQ(topology.find_host("gpu-01.example.org"), std::nullopt);
}

TEST(PortKey, JoinsAbbreviationsAndNotDifferentPorts) {
  for (const char* name : {"Eth1/1", "et1/1", "ETHERNET 1/1"})
    EXPECT_EQ(port_key(name), port_key("Ethernet1/1"));
  EXPECT_EQ(port_key("Hu0/0/1"), port_key("HundredGigE0/0/1"));
  EXPECT_NE(port_key("eth0"), port_key("Ethernet0"));
  EXPECT_NE(port_key("Ethernet1/1"), port_key("Ethernet11"));
  EXPECT_NE(port_key("Gi1/1"), port_key("Ethernet1/1"));
}

}  // namespace
}  // namespace fabricscope::analyzer
