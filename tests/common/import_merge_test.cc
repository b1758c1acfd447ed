#include "common/import/merge.h"
#include "tests/support/imports.h"

namespace fabricscope::import_testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Each text is the rows of one sheet, from its line 2.
Result<Imported> merge_rows(std::vector<std::string> texts, const ImportOptions& options = {}) {
  for (std::string& text : texts)
    text.insert(0, "a_device,a_port,b_device,b_port,a_role,b_role,a_address,speed,a_rack\n");
  return import_texts(texts, options);
}

TEST(ImportMerge, OneFileFillsWhatAnotherLacks) {
  const auto imported =
      merge_rows({"n1,ib0,s1,Eth1/1,,,10.0.0.1\n",
                  "S1,Ethernet1/1,n1.example.com,ib0,switch,host,10.0.0.0,400,R1"});
  ASSERT_EQ(yaml_of(imported), R"(version: 1
devices:
  - {name: n1, role: host}
  - {name: s1, role: switch, rack: R1}
links:
  - {a: {device: n1, port: ib0, address: "10.0.0.1"}, b: {device: s1, port: Eth1/1, address: "10.0.0.0"}, speed_gbps: 400}
)");
  EXPECT_THAT(imported->notes, IsEmpty());
}

TEST(ImportMerge, SpacesAroundANameMakeNoOtherDevice) {
  const auto imported = import_documents({{"plan.dot", R"(graph G {
"n1 ":" ib0" -- " s1":"swp1 "
"n1 :ib1" -- "s1 :swp2"
})"}});
  EXPECT_EQ(yaml_of(imported), R"(version: 1
devices:
  - {name: n1, role: host}
  - {name: s1, role: switch}
links:
  - {a: {device: n1, port: ib0}, b: {device: s1, port: swp1}}
  - {a: {device: n1, port: ib1}, b: {device: s1, port: swp2}}
)");
}

TEST(ImportMerge, AConflictRefusesOneFileButNotTwo) {
  const std::string first = "n1,ib0,s1,swp1,host,switch,10.0.0.1,400\n";
  for (const auto& [second, claim] : std::vector<std::pair<std::string, std::string>>{
           {"n1,ib0,s1,swp2", "n1:ib0 goes to s1:swp2, but 1:2 has it go to s1:swp1"},
           {"n1,ib0,s1,swp1,switch", "n1 is a switch, but 1:2 makes it a host"},
           {"n1,ib0,s1,swp1,,,10.0.0.2", "n1:ib0 has the address 10.0.0.2, but 1:2 gives 10.0.0.1"},
           {"s1,swp1,n1,ib0,,,10.0.0.1",
            "s1:swp1 has the address 10.0.0.1, but 1:2 gives it to n1:ib0"},
           {"n1,ib0,s1,swp1,,,,200",
            "the cable at n1:ib0 runs at 200 Gb/s, but 1:2 gives 400 Gb/s"}}) {
    EXPECT_EQ(error_of(merge_rows({first + second})), "1:3: " + claim);
    const auto merged = merge_rows({first, second});
    ASSERT_EQ(yaml_of(merged), yaml_of(merge_rows({first})));
    EXPECT_THAT(merged->notes, ElementsAre("2:2: conflict: " + claim + ", which is kept"));
  }
}

TEST(ImportMerge, TwoDomainsAreTwoHosts) {
  const std::string both = "n1.east,ib0,s1,swp1\nn1.west,ib0,s1,swp2\n";
  EXPECT_THAT(cables_of(merge_rows({both})),
              ElementsAre("n1.east:ib0<->s1:swp1", "n1.west:ib0<->s1:swp2"));
  EXPECT_EQ(error_of(merge_rows({both, "n1,ib1,s1,swp3"})),
            "2:2: n1 may be n1.east (1:2) or n1.west (1:3); write its domain");
  EXPECT_THAT(cables_of(merge_rows({"s1,swp1,s1.2,swp1"})), ElementsAre("s1:swp1<->s1.2:swp1"));
}

TEST(ImportMerge, ACableWithUnknownPortsJoinsTheOneThatItFits) {
  EXPECT_THAT(cables_of(merge_rows({"n1,,s1,\ns1,,n1,\nn2,,s1,", "s1,swp1,n1,ib0"})),
              ElementsAre("s1:swp1<->n1:ib0", "n2:?1<->s1:?2"));
  EXPECT_THAT(cables_of(merge_rows({"n1,ib0,s1,", "s1,swp1,n1,"})),
              ElementsAre("n1:ib0<->s1:swp1"));
  EXPECT_THAT(cables_of(merge_rows({"n1,ib0,s1,", "s1,swp1,n1,", "n1,ib0,s1,swp1"})),
              ElementsAre("n1:ib0<->s1:swp1"));
  EXPECT_THAT(cables_of(merge_rows({"s1,,s2,\ns1,,s2,", "s1,swp1,s2,swp1"})),
              ElementsAre("s1:swp1<->s2:swp1", "s1:?2<->s2:?2"));
  EXPECT_THAT(cables_of(merge_rows({"s1,swp1,s2,\ns1,swp2,s2,", "s2,swp1,s1,\ns2,swp2,s1,"})),
              ElementsAre("s1:swp1<->s2:?1", "s1:swp2<->s2:?2"));
}

TEST(ImportMerge, AnAliasMatchesItsPortUnlessItCouldMeanAnother) {
  // Each is a port of s1, its alias and the host that it goes to.
  using Cables = std::vector<std::tuple<std::string, std::string, uint32_t>>;
  const auto merged = [](const std::vector<Cables>& files) {
    std::vector<import::Source> sources;
    for (const Cables& file : files) {
      import::Survey survey{{ {"s1", false}, {"n1", true}, { "n2", true } }};
      for (const auto& [port, alias, host] : file)
        survey.cables.push_back({{0, port, std::nullopt, alias}, {host}});
      sources.push_back({"file", survey});
    }
    return cables_of(import::merge(sources, {}));
  };
  EXPECT_THAT(merged({{{"etp1", "", 1}}, {{"Ethernet0", "etp1", 1}}}),
              ElementsAre("s1:Ethernet0<->n1:?1"));
  EXPECT_THAT(merged({{{"etp1", "Ethernet0", 1}}, {{"Ethernet0", "etp1", 1}}}),
              ElementsAre("s1:etp1<->n1:?1"));
  EXPECT_THAT(merged({{{"Ethernet4", "Ethernet2", 1}, {"Ethernet12", "Ethernet4", 2}}}),
              ElementsAre("s1:Ethernet4<->n1:?1", "s1:Ethernet12<->n2:?1"));
  EXPECT_THAT(merged({{{"swp1", "02:00", 1}}, {{"swp2", "02:00", 2}}}),
              ElementsAre("s1:swp1<->n1:?1", "s1:swp2<->n2:?1"));
}

TEST(ImportRoles, AreInferredAndSaidAndMayBeOverruled) {
  const std::string rows = "a,mlx5_0,b,swp1\ngpu-1,1,gpu-leaf,1\nc,1,d,1\nd,2,b,2\n";
  const auto imported = merge_rows({rows});
  ASSERT_TRUE(imported);
  EXPECT_THAT(imported->notes, ElementsAre(HasSubstr("a, gpu-1 and c; inferred 3 hosts"),
                                           HasSubstr("b, gpu-leaf and d; inferred 3 switches")));
  EXPECT_THAT(yaml_of(merge_rows({rows}, {.switches = {"C*"}})), HasSubstr("c, role: switch"));
  EXPECT_EQ(error_of(merge_rows({rows}, {.hosts = {"x*"}})), "no device's name matches 'x*'");
  EXPECT_EQ(error_of(merge_rows({rows}, {.hosts = {"a"}, .switches = {"*"}})),
            "a matches both --host and --switch");
}

TEST(ImportManagement, IsLeftOutAndCounted) {
  const std::string rows =
      "gpu-1,eth0,leaf-1,swp1\nleaf-1,swp2,leaf-2,swp2\ngpu-1,iDRAC,oob-sw,1\ngpu-1,eno1,oob-sw,2\n"
      "leaf-1,eth0,quiet,swp1\nleaf-2,Ma1,quiet,swp2\nquiet,swp2,leaf-2,Ma1\ngpu-1,eth9,quiet,swp3";
  const auto imported = merge_rows({rows});
  ASSERT_THAT(cables_of(imported),
              ElementsAre("gpu-1:eth0<->leaf-1:swp1", "leaf-1:swp2<->leaf-2:swp2"));
  EXPECT_EQ(imported->topology.devices().size(), 3U);
  EXPECT_THAT(imported->notes, Contains(HasSubstr("left out 5 management links")));
  EXPECT_EQ(cables_of(merge_rows({rows}, {.keep_management = true})).size(), 7U);
}

TEST(ImportManagement, LeavesFabricPortsThatLookLikeIt) {
  EXPECT_THAT(cables_of(merge_rows({"leaf-1,eth0,spine-1,Ethernet0\nmgmt-node,ib0,leaf-1,eth1\n"
                                    "gpu-1,em0,leaf-2,eth0\ngpu-1,bmc,leaf-1,eth2"})),
              ElementsAre("leaf-1:eth0<->spine-1:Ethernet0", "mgmt-node:ib0<->leaf-1:eth1",
                          "gpu-1:em0<->leaf-2:eth0"));
}

}  // namespace
}  // namespace fabricscope::import_testing
