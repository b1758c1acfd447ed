#include "common/formats/topology_file.h"

#include "proto/fabric.pb.h"
#include "tests/support/scratch.h"

namespace fabricscope::testing {
namespace {

using ::testing::StartsWith;

const std::string kDevices = R"(version: 1
devices:
  - {name: gpu-01, role: host}
  - {name: leaf-0, role: switch}
links:
  - a: {device: gpu-01, port: "mlx5_0:1", address: 198.18.0.0}
    b: {device: leaf-0, port: swp1, address: 198.18.0.1/31}
    speed_gbps: 400
)";

std::string refusal_of(const std::string& text) { return error_of(parse_topology(text, "t.yaml")); }

std::string with_link(const std::string& a, const std::string& b) {
  return kDevices + "  - a: {" + a + "}\n    b: {" + b + "}\n";
}

TEST(TopologyMessage, IsTheSameSealedAndHasOneVersion) {
  Topology topology = must(parse_topology(
      with_link("device: gpu-01, port: eth1", "device: leaf-0, port: 2") + "    label: C7\n", "t"));
  topology.add_displaced({topology.port(PortId{0}), topology.port(PortId{3}), "C8"});
  const wire::Topology sealed = topology.to_sealed_message();
  EXPECT_EQ(count_cables(sealed), 2);
  wire::Topology received;
  ASSERT_TRUE(received.ParseFromString(sealed.SerializeAsString()));
  EXPECT_EQ(received.SerializeAsString(), topology.to_message().SerializeAsString());
  EXPECT_EQ(count_cables(received), 2);
  EXPECT_TRUE(must(Topology::from_message(received)) == topology);
}

TEST(TopologyFile, ReadsParallelCablesAndBothAddressFamilies) {
  const Topology topology = must(parse_topology(
      with_link("device: gpu-01, port: eth1, address: 'fd00::1'", "device: leaf-0, port: 2"), "t"));
  EXPECT_EQ(topology.link_name(LinkId{0}), "gpu-01:mlx5_0:1->leaf-0:swp1");
  EXPECT_EQ(topology.link_name(LinkId{3}), "leaf-0:2->gpu-01:eth1");
  EXPECT_EQ(topology.cable_name(LinkId{3}), "gpu-01:eth1<->leaf-0:2");
  EXPECT_EQ(topology.find_address(*IpAddress::parse("198.18.0.1")), PortId{1});
  EXPECT_EQ(topology.find_address(*IpAddress::parse("FD00:0::1")), PortId{2});
  EXPECT_EQ(topology.nics().size(), 2U);
}

TEST(TopologyFile, JsonAndWindowsTextGiveTheSameTopology) {
  const auto version_of = [](const std::string& text) {
    return must(parse_topology(text, "t")).to_message().version();
  };
  const std::string json =
      "{\n\t\"version\": 1,\n\t\"devices\": [{\"name\":\"gpu-01\",\"role\":\"host\"},"
      R"({"name":"leaf-0","role":"switch"}], "links": [{"speed_gbps": 400.0,
      "a":{"device":"gpu-01","port":"mlx5_0:1","address":"198.18.0.0"},
      "b":{"device":"leaf-0","port":"swp1","address":"198.18.0.1"}}]})";
  std::string windows = "\xef\xbb\xbf";
  for (const char c : kDevices) windows += c == '\n' ? std::string("\r\n") : std::string(1, c);
  EXPECT_EQ(version_of(json), version_of(kDevices));
  EXPECT_EQ(version_of(windows), version_of(kDevices));
  EXPECT_NE(version_of(with_link("device: gpu-01, port: b", "device: leaf-0, port: b")),
            version_of(json));
}

TEST(TopologyFile, TakesWhatProgramsAndPeopleWrite) {
  const Topology topology = must(parse_topology(
      "version: 1.0\rdevices: [{name: a, role: Host}, {name: b, role: SWITCH}]\rlinks:\r"
      "- {a: {device: a, port: 1, address: null}, b: {device: b, port: 1}, speed_gbps: null}\r",
      "t"));
  EXPECT_EQ(topology.summary(), "1 host, 1 switch, 1 NIC and 1 cable");
  EXPECT_EQ(topology.port(PortId{0}).address, std::nullopt);
  EXPECT_THAT(refusal_of("version: 1\ndevices:\n\t- a\n"), ::testing::HasSubstr("tabs"));
}

TEST(TopologyFile, RefusesMistakesWithTheirLine) {
  EXPECT_EQ(refusal_of(with_link("device: gpu-01, port: eth1", "device: leaf-0, port: swp1")),
            "t.yaml:10: duplicate port leaf-0:swp1, which already has a link on line 7");
  EXPECT_EQ(refusal_of(with_link("device: gpu-01, port: eth1", "device: leaf0, port: swp2")),
            "t.yaml:10: link to unknown device 'leaf0', which 'devices' does not list; did you "
            "mean 'leaf-0'?");
  EXPECT_EQ(refusal_of(with_link("device: gpu-01, port: eth1, adress: x", "")),
            "t.yaml:9: unknown key 'adress' in 'a'; did you mean 'address'?");
  EXPECT_EQ(refusal_of(with_link("device: gpu-01, port: eth1, address: 198.18.0.256", "")),
            "t.yaml:9: '198.18.0.256' is not an IPv4 or IPv6 address");
  EXPECT_EQ(refusal_of(with_link("device: gpu-01, port: eth1, address: 198.18.0.1", "")),
            "t.yaml:9: duplicate address 198.18.0.1, which leaf-0 already has on line 7");
  EXPECT_EQ(refusal_of(with_link("device: leaf-0, port: a", "device: leaf-0, port: b")),
            "t.yaml:9: this link joins 'leaf-0' to itself");
  EXPECT_EQ(refusal_of(with_link("device: gpu-01", "")), "t.yaml:9: 'a' lacks the key 'port'");
  EXPECT_EQ(refusal_of(kDevices + "version: 1\n"),
            "t.yaml:9: duplicate key 'version', first on line 1");
  EXPECT_EQ(refusal_of("version: 2\n"), "t.yaml:1: this release reads version 1, not '2'");
  EXPECT_EQ(refusal_of(""), "t.yaml:1: the file lacks the key 'version'");
  EXPECT_THAT(refusal_of("version: 1\ndevices: [{name: 'a:b', role: host}]"),
              StartsWith("t.yaml:2: the device name 'a:b' holds a colon"));
  EXPECT_THAT(refusal_of("version: 1\ndevices: [{name: \"a\\e[2J\", role: host}]"),
              StartsWith("t.yaml:2: the device name 'a?[2J' holds a control character"));
  EXPECT_THAT(refusal_of("version: 1\ndevices: [\n"), StartsWith("t.yaml:3: not valid YAML"));
  EXPECT_THAT(refusal_of(kDevices + "---\n" + kDevices),
              StartsWith("t.yaml:10: a second document"));
  EXPECT_THAT(refusal_of(std::string(5000, '[')), ::testing::HasSubstr("nested too deeply"));
}

TEST(TopologyNames, AHostMatchesWithOrWithoutItsDomain) {
  Topology topology;
  const DeviceId bare = topology.add_device("gpu-01", true);
  const DeviceId full = topology.add_device("gpu-02.a.example", true);
  topology.add_device("gpu-03.a.example", true);
  topology.add_device("gpu-03.b.example", true);
  topology.add_device("leaf-0", false);
  EXPECT_EQ(topology.find_host("gpu-01.a.example"), bare);
  EXPECT_EQ(topology.find_host("gpu-02"), full);
  EXPECT_EQ(topology.find_host("gpu-02.b.example"), std::nullopt);
  EXPECT_EQ(topology.find_host("gpu-03"), std::nullopt);
  EXPECT_EQ(topology.find_host("leaf-0"), std::nullopt);
}

}  // namespace
}  // namespace fabricscope::testing
