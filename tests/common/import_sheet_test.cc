#include <boost/algorithm/string/replace.hpp>

#include "tests/support/imports.h"

namespace fabricscope::import_testing {
namespace {

using boost::replace_all_copy;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kCleanSheet =
    "a_device,a_port,a_role,b_device,b_port,b_role,a_address,speed_gbps,a_rack,a_position,label\n"
    "gpu-01,eth0,host,leaf-0,Ethernet1/1,switch,198.18.0.0,400,Süd 1,12,#1\n"
    "leaf-0,Ethernet1/49,switch,spine-0,swp1,switch,2001:db8::1,2.5,,,\n";
constexpr const char* kCleanSheetAsYaml = R"(version: 1
devices:
  - {name: gpu-01, role: host, rack: "Süd 1", position: "12"}
  - {name: leaf-0, role: switch}
  - {name: spine-0, role: switch}
links:
  - {a: {device: gpu-01, port: eth0, address: "198.18.0.0"}, b: {device: leaf-0, port: Ethernet1/1}, speed_gbps: 400, label: "#1"}
  - {a: {device: leaf-0, port: Ethernet1/49, address: "2001:db8::1"}, b: {device: spine-0, port: swp1}, speed_gbps: 2.5}
)";

TEST(ImportSheet, ReadsEveryEncoding) {
  const std::string clean = kCleanSheet;
  const std::string latin = replace_all_copy(clean, "ü", "\xfc");
  std::string little;
  std::string big;
  for (const char c : latin) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  for (const std::string& text :
       {clean, "\xef\xbb\xbf" + clean, latin, little, big, "\xff\xfe" + little, "\xfe\xff" + big,
        replace_all_copy(clean, "\n", "\r\n"), replace_all_copy(clean, "\n", "\r")}) {
    EXPECT_EQ(yaml_of(import_texts({text})), kCleanSheetAsYaml);
  }
}

TEST(ImportSheet, ReadsItAsPeopleSaveIt) {
  const std::string clean = kCleanSheet;
  const auto with = [&](const char* from, const char* to) {
    return replace_all_copy(clean, from, to);
  };
  for (const std::string& text : {
           replace_all_copy(with(",", ";"), "2.5", "2,5"),
           with(",", "\t"),
           with(",", " \u00a0, "),
           with("\n", ",,\n,,,\n\n"),
           "sep=!\n" + with(",", "!"),
           "\"Hall 2, 19\" racks\nas built;2026\n\n" + clean + "Total,,,,,,,402.5\n",
           fmt::format("{0}#gpu-02,eth0,host,leaf-0,swp2,switch\n{0}", clean),
           with("a_device,a_port", "Device A,\"A\nPORT\""),
           with("switch", "SWITCH"),
           with(",12,", ",12.0,"),
           with("label\n", "label\n,,,,,,,Gb/s,,U\n"),
           with("gpu-01", "\" gpu-01\" "),
           with("400", "400 Gb/s"),
           with("2.5,,,", "2500M,n/a,-"),
           with("198.18.0.0", "198.18.0.0/31"),
           with("leaf-0,Ethernet1/1", "LEAF-0,Ethernet1/1"),
           clean + "Leaf-0,Eth1/1,Switch,gpu-01.example.com,ETH0,Host,,400G\n",
       }) {
    EXPECT_EQ(yaml_of(import_texts({text})), kCleanSheetAsYaml) << text;
  }
}

TEST(ImportSheet, FindsColumnsInAnyOrderAndNamesTheOthers) {
  const auto imported =
      import_texts({"Label,Z Port,Colour,Z Device,A Device,A Port\n#7,swp1,\"a "
                    "\"\"red\"\"\",leaf-0,gpu-01,ib0"});
  ASSERT_THAT(cables_of(imported), ElementsAre("gpu-01:ib0<->leaf-0:swp1"));
  EXPECT_EQ(imported->topology.label(PortId{0}), "#7");
  EXPECT_THAT(imported->notes, Contains("1:1: columns that are not read: Colour"));
}

TEST(ImportSheet, RefusesWithTheLineAndTheCause) {
  const std::string top = "Title\na_device,a_port,a_role,b_device,b_port,b_role,a_address,speed\n";
  for (const auto& [text, error] : std::vector<std::pair<std::string, std::string>>{
           {"", "1:1: the file is empty"},
           {"name,age\n", "1:1: this is in none of the formats"},
           {"PK\3\4", "save the sheet as CSV"},
           {std::string("\xff\xfe"
                        "a\0\n\0b",
                        7),
            "1:2: this is neither UTF-8 nor UTF-16LE"},
           {"a_device,a_port,a_role,b_device\n", "1:1: the header lacks b_port and b_role"},
           {"a_device,a_port,b_device,b_port,A Port\n", "1:1: two columns are headed 'a_port'"},
           {top, "there is no fabric cable"},
           {top + "h,e,host", "1:3: b_device is empty"},
           {top + "h,e,hots,s,p,switch", "1:3: a_role 'hots' is neither host nor switch"},
           {top + "h,e,host,s,p,switch,10.0.0", "1:3: a_address '10.0.0' is not an IPv4"},
           {top + "h,e,host,s,p,switch,,fast", "1:3: speed 'fast' is not a speed"},
           {top + "h,e,host,s,p,switch,,100000", "1:3: speed '100000' is not between"},
           {top + "h,e,host,s,p,switch,,\"1,600\"", "1:3: speed '1,600' may hold a decimal mark"},
           {top + "h,e,host,s,p,switch,,2,5", "1:3: this row has 9 cells"},
           {top + "h,\"e\n\",host,s,p,switch\nh,\"f", "1:5: a quote opens here"},
           {top + "s,p,switch,s,q,switch", "1:3: this cable joins s to itself"},
           {top + "h:1,e,host,s,p,switch", "1:3: the device name 'h:1' holds a colon"},
           {top + "h,?1,host,s,p,switch", "1:3: the port name '?1' begins with '?'"},
           {top + std::string(2'100'000, '\n'), "1:2: more than 2,097,152 lines follow"},
           {top + std::string(200'000, 'x'), "1:3: a cell is longer than 128 KiB"},
           {top + std::string(20'000, ','), "1:3: this row has more than 16,384 cells"}}) {
    EXPECT_THAT(error_of(import_texts({text})), HasSubstr(error));
  }
}

TEST(ImportOwnFormat, ComesBackUnchanged) {
  const auto imported = import_texts({kCleanSheetAsYaml});
  ASSERT_EQ(yaml_of(imported), kCleanSheetAsYaml);
  EXPECT_EQ(yaml_of(import_texts({topology_as_json(imported->topology)})), kCleanSheetAsYaml);
}

TEST(ImportOwnFormat, KeepsWhatLooksLikeManagementAndTakesOtherFiles) {
  const std::string own = replace_all_copy(std::string(kCleanSheetAsYaml), "swp1", "mgmt0");
  EXPECT_EQ(yaml_of(import_texts({own})), own);
  EXPECT_EQ(yaml_of(import_texts({own,
                                  "a_device,a_port,b_device,b_port,b_rack\n"
                                  "gpu-01,eth0,leaf-0,Eth1/1,R9"})),
            replace_all_copy(own, "leaf-0, role: switch", "leaf-0, role: switch, rack: R9"));
}

TEST(ImportNetbox, ReadsTheExportAndLeavesOutWhatIsNoFabricCable) {
  const auto imported = import_texts(
      {"ID,Label,Termination A,Termination B,Status,Type,Device A,Device B,Rack A,Rack B\n"
       "1,C-1,ens1,Ethernet1/1,Connected,DAC,gpu-01,leaf-0,R1,R2\n"
       "2,,ens2,Ethernet1/2,Planned,DAC,gpu-01,leaf-0,R1,R2\n"
       "3,,PS1,Outlet 1,Connected,Power,gpu-01,pdu-1,R1,R1\n"
       "4,,Ethernet1/3,Front 1,Connected,,leaf-0,panel-1,R2,R2\n"
       "5,,Ethernet1/4,\"ens1,ens2\",Connected,,leaf-0,gpu-02,R2,R1\n"});
  ASSERT_THAT(cables_of(imported),
              ElementsAre("gpu-01:ens1<->leaf-0:Ethernet1/1", "leaf-0:?2<->gpu-02:ens1",
                          "leaf-0:?3<->gpu-02:ens2"));
  EXPECT_THAT(yaml_of(imported), HasSubstr("{name: gpu-01, role: host, rack: R1}"));
  EXPECT_EQ(imported->topology.label(PortId{0}), "C-1");
  EXPECT_THAT(imported->notes, Contains("1:3: left out 1 cable planned or being removed"));
}

TEST(ImportNetbox, ReadsItsOtherForms) {
  for (const char* text :
       {"ID,Side A,Termination A,Side B,Termination B\n1,gpu-01,ib0,leaf-0,swp1\n",
        "side_a_device,side_a_type,side_a_name,side_b_device,side_b_type,side_b_name\n"
        "gpu-01,dcim.interface,ib0,leaf-0,dcim.interface,swp1\n"
        "gpu-01,dcim.interface,ib1,panel,dcim.frontport,1\n",
        R"([{"termination_a": {"name": "ib0", "device": {"name": "gpu-01"}},
             "termination_b": {"name": "swp1", "device": {"name": "leaf-0"}}}])",
        R"({"next": null, "results": [{"status": {"value": "connected"},
            "a_terminations": [{"object": {"name": "ib0", "device": {"name": "gpu-01"}}}],
            "b_terminations": [{"object": {"name": "swp1", "device": {"name": "leaf-0"}}}]},
           {"a_terminations": [], "b_terminations": []}]})"}) {
    EXPECT_THAT(cables_of(import_texts({text})), ElementsAre("gpu-01:ib0<->leaf-0:swp1"));
  }
}

TEST(ImportNetbox, SaysWhatAnExportLacks) {
  EXPECT_THAT(error_of(import_texts({"ID,Termination A,Termination B\n1,ib0,swp1\n"})),
              HasSubstr("export All Data"));
  EXPECT_THAT(error_of(import_texts({"[{\"a_terminations\": " + std::string(2000, '[')})),
              HasSubstr("not valid JSON"));
}

}  // namespace
}  // namespace fabricscope::import_testing
