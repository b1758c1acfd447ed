// The formats that say how a fabric should be cabled, rather than how it is.

#include "tests/support/surveys.h"

namespace fabricscope::testing::surveys {
namespace {

TEST(SonicReader, JoinsNeighboursWithPortsAndAddresses) {
  const auto survey = must(read(R"({
    "DEVICE_METADATA": {"localhost": {"hostname": "tor"}},
    "PORT": {"Ethernet0": {"alias": "etp1", "speed": "400000"},
             "Ethernet8": {"alias": "etp2", "speed": 25000}},
    "INTERFACE": {"Ethernet0": {}, "Ethernet0|fc00::1/126": {}, "Ethernet0|10.0.0.0/31": {}},
    "VLAN_INTERFACE": {"Vlan9|10.9.0.1/24": {}},
    "VLAN_MEMBER": {"Vlan9|Ethernet8": {"tagging_mode": "untagged"}},
    "PORTCHANNEL_INTERFACE": {"PortChannel1|10.0.0.2/31": {}},
    "PORTCHANNEL_MEMBER": {"PortChannel1|Ethernet16": {}},
    "BGP_NEIGHBOR": {"default|10.0.0.1": {"name": "s1", "local_addr": "10.0.0.0"}},
    "DEVICE_NEIGHBOR": {"Ethernet0": {"name": "s1", "port": "Ethernet4"},
                        "etp2": {"name": "gpu-01", "port": "eth0"},
                        "s2": {"local_port": "Ethernet16", "port": "Ethernet4"},
                        "Ethernet24": {"name": "m", "port": "1"},
                        "Ethernet32": {"port": "1"}},
    "DEVICE_NEIGHBOR_METADATA": {"s1": {"type": "LeafRouter"}, "gpu-01": {"type": "Server"},
                                 "m": {"type": "MgmtToRRouter"}}})"));
  EXPECT_EQ(cables(survey),
            "tor:Ethernet0(etp1)@10.0.0.0 s1:Ethernet4@10.0.0.1 400G\n"
            "tor:Ethernet8(etp2)@10.9.0.1 gpu-01:eth0 25G\n"
            "tor:Ethernet16@10.0.0.2 s2:Ethernet4\ntor:Ethernet24 m:1 management\n");
  EXPECT_EQ(roles(survey), "tor=switch s1=switch gpu-01=host s2=? m=switch");
  EXPECT_EQ(notes(survey), "0: skipped the neighbour on Ethernet32, which has no name\n");
}

TEST(SonicReader, RefusesAConfigWithoutNeighboursOrAName) {
  EXPECT_THAT(refusal(R"({"DEVICE_METADATA": {}})"), HasSubstr("no DEVICE_NEIGHBOR entries"));
  EXPECT_THAT(refusal(R"({"DEVICE_NEIGHBOR": {"Ethernet0": {"name": "a"}}})"),
              HasSubstr("no hostname"));
}

TEST(SlurmReader, ReadsATreeWithoutPorts) {
  const auto survey = must(read(R"(# racks
switchname=top Level=1 LinkSpeed=900 Nodes=n[08-10] SWITCHES=s[1-2]
SwitchName = s1 \
    Nodes="n[08-09]"  # the first rack
SwitchName=s2 Nodes=n10)"));
  EXPECT_EQ(cables(survey), "s1: top:\ns2: top:\nn08: s1:\nn09: s1:\nn10: s2:\n");
  EXPECT_EQ(roles(survey), "top=switch s1=switch s2=switch n08=host n09=host n10=host");
}

TEST(SlurmReader, RefusesWithTheLineAndTheCause) {
  for (const auto& [text, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"#\nBlockName=b Nodes=n1", "f:2: a block topology groups nodes but names no switch"},
           {"SwitchName=a Switches=b", "f:1: the switch 'b' has no SwitchName line"},
           {"SwitchName=a Nodes=n\nSwitchName=a Nodes=m", "f:2: the switch 'a' is already defined"},
           {"SwitchName=a Nodes=n\nSwitchName=n Nodes=m",
            "f:1: 'n' names both a node and a switch; see line 2"},
           {"SwitchName=a Node=n", "f:1: 'Node' is not one of"},
           {"SwitchName=a", "f:1: the switch 'a' has neither"},
           {"SwitchName=a Nodes=n[1-", "f:1: cannot use the host list"},
           {"SwitchName=a Nodes=n[1-999999999]", "names more than 131,072 hosts"}}) {
    EXPECT_THAT(refusal(text), HasSubstr(message));
  }
}

const std::string kClabNodes = R"(name: lab
topology:
  defaults: {kind: Linux}
  groups:
    spines: &eos {kind: arista_ceos}
  nodes:
    s1: {group: spines}
    s2: {<<: *eos}
    h1: {group: servers}
    x:
  links:
)";

TEST(ContainerlabReader, ReadsBriefAndExtendedLinks) {
  const auto survey = must(read(kClabNodes + R"(
    - {endpoints: ["s1:eth1", "h1:eth1"], ipv4: ["", "10.0.0.1/31"]}
    - type: veth
      endpoints:
        - {node: s2, interface: Ethernet1/1, ipv6: "2001:db8::1/64"}
        - {node: x, interface: eth1, mac: "02:00:00:00:00:01"}
    - endpoints: ["s1:eth2", "mgmt-net:s1-eth2"]
    - {type: host, endpoint: {node: s1, interface: eth3}, host-interface: s1-eth3}
)"));
  EXPECT_EQ(cables(survey),
            "s1:eth1 h1:eth1@10.0.0.1\ns2:Ethernet1/1@2001:db8::1 x:eth1(02:00:00:00:00:01)\n");
  EXPECT_EQ(roles(survey), "s1=switch s2=switch h1=host x=?");
  EXPECT_EQ(notes(survey),
            "18: skipped a link to the lab's host or its management network\n"
            "19: skipped a host link, which has only one end in the lab\n");
}

TEST(ContainerlabReader, RefusesWithTheLineAndTheCause) {
  const auto of = [](const char* ends) { return refusal(kClabNodes + "    - endpoints: " + ends); };
  EXPECT_EQ(of("[s1:e1, s3:e1]"), "f:12: the node 's3' is not among 'nodes'");
  EXPECT_EQ(of("[s1:e1, s2]"), "f:12: the endpoint 's2' is not NODE:INTERFACE");
  EXPECT_EQ(of("[s1:e1]"), "f:12: a link needs 2 endpoints, not 1");
  EXPECT_THAT(of("[s1:e1, s2:e"), HasSubstr("not valid YAML"));
}

TEST(GraphvizReader, ReadsACablingPlan) {
  const auto survey = must(read(R"(/* "x" -- "y" */ strict Graph "the plan" {
# 1 "plan.dot"
  graph [hostidtype="hostname"]; rankdir = LR
  "gpu-01" [function="host" rack=A1, label=<<b>GPU</b>>] [position=U7]
  subgraph cluster_0 { node [function=leaf]; edge [speed_gbps=400]
    "leaf" + "-1":"swp1" -- "gpu-01":eth1:n [label="C\"1\""];  // one -- two
  }
  oob [function="oob-switch"]
  leaf-1:Eth1/2 -- "s1:swp1"
  leaf-1 -- oob:w [tailport=eth0]
})"));
  EXPECT_EQ(cables(survey),
            "leaf-1:swp1 gpu-01:eth1 400G 'C\"1\"'\nleaf-1:Eth1/2 s1:swp1\n"
            "leaf-1:eth0 oob: management\n");
  EXPECT_EQ(roles(survey), "gpu-01=host leaf-1=switch oob=switch s1=?");
  EXPECT_EQ(survey.devices[0].location, (Location{"A1", "U7"}));
  EXPECT_EQ(survey.cables[1].line, 9);
}

TEST(GraphvizReader, ExpandsChainsAndSubgraphs) {
  EXPECT_EQ(cables(must(read("digraph { a -> {b; {c b}} -> d;\u00a0e->f }"))),
            "a: b:\na: c:\nb: d:\nc: d:\ne: f:\n");
}

TEST(GraphvizReader, RefusesWithTheLineAndTheCause) {
  EXPECT_EQ(refusal("graph {\na -- b\n"),
            "f:2: the graph ends before its '}', so the file is cut short");
  EXPECT_EQ(refusal("graph {\na -- \"b\n}\n"), "f:2: the quote that opens here is never closed");
  EXPECT_EQ(refusal("graph {\n\na -- ; }"), "f:3: expected a node, not ';'");
  EXPECT_EQ(refusal("graph {\n/* a\n}"), "f:2: the comment that begins here never ends");
  EXPECT_THAT(refusal("graph {} graph {}"), HasSubstr("nothing after the graph's '}'"));
  EXPECT_THAT(refusal("graph " + std::string(100'000, '{')), HasSubstr("deeper than 100"));
  std::string many;
  for (int node = 0; node < 1100; ++node) many += fmt::format("n{} ", node);
  EXPECT_THAT(refusal("graph { {" + many + "} -- {" + many + "} }"),
              HasSubstr("more than 1,048,576 cables"));
}

}  // namespace
}  // namespace fabricscope::testing::surveys
