#include "tests/support/surveys.h"

namespace fabricscope::testing::surveys {
namespace {

const std::string kLldpOnRail0 = R"({"rail0": {
  "chassis": {"leaf-1": {"id": {"type": "mac", "value": "0a:00:00:00:00:01"}, "descr": "EOS",
                         "capability": {"type": "Bridge", "enabled": true}}},
  "port": {"id": {"type": "ifname", "value": "Ethernet1/1"},
           "auto-negotiation": {"current": "100GbaseCR4 - 4 lanes"}}}})";

std::string lldp_heard(const char* port, const char* name, const char* id, const char* far_port,
                       const char* more_of_chassis = "") {
  std::string chassis = fmt::format(R"({{"id": {{"value": "{}"}}{}}})", id, more_of_chassis);
  if (*name != '\0') chassis = fmt::format(R"({{"{}": {}}})", name, chassis);
  return fmt::format(R"({{"{}": {{"chassis": {}, "port": {{{}}}}}}})", port, chassis, far_port);
}

std::string lldp_dump(std::initializer_list<std::string> interfaces) {
  std::string list;
  for (const std::string& interface : interfaces) list += (list.empty() ? "" : ",") + interface;
  return R"({"lldp": {"interface": [)" + list + "]}}";
}

constexpr const char* kLldpSwp1 = R"("id": {"type": "ifname", "value": "swp1"})";

TEST(LldpReader, GivesTheSameForEveryShape) {
  const std::string json0 = R"({"lldp": [{"interface": [{"name": "rail0",
    "chassis": [{"id": [{"type": "mac", "value": "0a:00:00:00:00:01"}],
                 "name": [{"value": "leaf-1"}], "descr": [{"value": "EOS"}],
                 "capability": [{"type": "Bridge", "enabled": true}]}],
    "port": [{"id": [{"type": "ifname", "value": "Ethernet1/1"}],
              "auto-negotiation": [{"current": [{"value": "100GbaseCR4 - 4 lanes"}]}]}]}]}]})";
  const std::string plain = R"(----------
LLDP neighbors:
----------
Interface:    rail0, via: LLDP, RID: 1, Time: 0 day, 00:06:15
  Chassis:
    ChassisID:    mac 0a:00:00:00:00:01
    SysName:      leaf-1
    Capability:   Bridge, on
    Capability:   Station, off
  Port:
    PortID:       ifname Ethernet1/1
    PMD autoneg:  supported: no, enabled: no
      MAU oper type: 100GbaseCR4 - 4 lanes
)";
  for (const std::string& text : {R"({"lldp": {"interface": )" + kLldpOnRail0 + "}}",
                                  lldp_dump({kLldpOnRail0}), json0, plain + "----------\n"}) {
    const auto survey = must(read(text, "dumps/lldp-gpu-01.json"));
    EXPECT_EQ(cables(survey), "gpu-01:rail0 leaf-1:Ethernet1/1 100G\n") << text;
    EXPECT_EQ(roles(survey), "gpu-01=? leaf-1=switch");
    EXPECT_THAT(notes(survey), HasSubstr("taken to be 'gpu-01', after the file"));
  }
  EXPECT_EQ(refusal(plain), "f:13: it ends inside a neighbour, so the file is cut short");
}

TEST(LldpReader, PrefersTheLocalChassisToTheFileName) {
  const std::string local = R"({"local-chassis": {"chassis": {"gpu-09": {"id": {"value": "x"},
    "capability": [{"type": "Station", "enabled": true}]}}}})";
  const auto joined = must(read(local + "\n" + lldp_dump({kLldpOnRail0})));
  EXPECT_EQ(roles(joined), "gpu-09=host leaf-1=switch");
  EXPECT_EQ(notes(joined), "");
  const auto sonic = must(read(R"({"lldp_loc_chassis": )" + local + "," +
                               lldp_dump({lldp_heard("eth0", "s", "1", kLldpSwp1)}).substr(1)));
  EXPECT_EQ(cables(sonic), "gpu-09:eth0 s:swp1 management\n");
  EXPECT_THAT(refusal(lldp_dump({kLldpOnRail0}), "standard input"), HasSubstr("named after"));
  EXPECT_EQ(roles(must(read(lldp_dump({kLldpOnRail0}), "a.example.com.lldp.json"))),
            "a.example.com=? leaf-1=switch");
}

TEST(LldpReader, FindsNamesWhereNeighboursSendOnlyNumbers) {
  const auto survey = must(read(lldp_dump({
      lldp_heard("swp1", "gpu-01", "0a:01",
                 R"("id": {"type": "mac", "value": "0a:02"}, "descr": "eth1")",
                 R"(, "descr": "Ubuntu 22.04 Linux 5.15",
                    "capability": {"type": "Bridge", "enabled": true})"),
      lldp_heard("swp2", "", "0a:01", R"("id": {"type": "mac", "value": "0a:03"}, "descr": "a b")"),
      lldp_heard("swp3", "", "0b:01",
                 R"("id": {"type": "local", "value": "535"}, "descr": "et-0/0/1.0")"),
      lldp_heard("swp4", "tor", "0c:01",
                 R"("id": {"type": "local", "value": "etp2"}, "descr": "Ethernet8")",
                 R"(, "descr": "SONiC Software Version: 202311")"),
      lldp_heard("swp5", "localhost", "0d:01", R"("id": {"type": "ifname", "value": "eth1"})"),
  })));
  EXPECT_EQ(cables(survey),
            "f:swp1 gpu-01:eth1(0a:02)\nf:swp2 gpu-01:(0a:03)\nf:swp3 0b-01:et-0/0/1(535)\n"
            "f:swp4 tor:Ethernet8(etp2)\nf:swp5 0d-01:eth1\n");
  EXPECT_EQ(roles(survey), "f=switch gpu-01=? 0b-01=? tor=switch 0d-01=?");
  EXPECT_THAT(notes(survey), HasSubstr("on swp3 has no name"));
}

TEST(LldpReader, ASonicAliasDoesNotNameAPortBetweenSwitches) {
  const auto heard_on = [](const char* port) {
    return lldp_heard(port, "tor", "1",
                      R"("id": {"type": "local", "value": "etp2"}, "descr": "leaf-1:Ethernet0")",
                      R"(, "descr": "SONiC Software Version: 202311")");
  };
  EXPECT_EQ(cables(must(read(lldp_dump({heard_on("Ethernet0")})))), "f:Ethernet0 tor:(etp2)\n");
  EXPECT_EQ(cables(must(read(lldp_dump({heard_on("rail0")})))), "f:rail0 tor:etp2\n");
}

TEST(LldpReader, TakesOneCableFromAPortThatHearsSeveralVoices) {
  const auto survey = must(read(lldp_dump({
      lldp_heard("p1", "", "0a:09", R"("id": {"type": "mac", "value": "0a:09"})"),
      lldp_heard("p1", "a", "1", kLldpSwp1),
      lldp_heard("p1", "a", "a", kLldpSwp1),
      lldp_heard("p2", "b", "2", kLldpSwp1),
      lldp_heard("p2", "c", "3", kLldpSwp1),
  })));
  EXPECT_EQ(cables(survey), "f:p1 a:swp1\n");
  EXPECT_THAT(notes(survey), HasSubstr("skipped p2, which hears several devices"));
}

TEST(LldpReader, AHostsEth0IsForManagementOnlyOnASlowPort) {
  const auto eth0 = [](const char* negotiation) {
    const std::string port = fmt::format(R"({}, "auto-negotiation": {})", kLldpSwp1, negotiation);
    return cables(must(read(lldp_dump({lldp_heard("eth0", "s", "1", port.c_str())}))));
  };
  EXPECT_EQ(eth0(R"({"advertised": {"type": "1000Base-T"}})"), "f:eth0 s:swp1 management\n");
  EXPECT_EQ(eth0(R"({"advertised": {"type": "1000Base-T"}, "current": "10GigBaseT"})"),
            "f:eth0 s:swp1 10G\n");
  EXPECT_EQ(eth0("{}"), "f:eth0 s:swp1\n");
}

TEST(LldpReader, SaysWhereItsJsonGoesWrong) {
  const std::string dump = lldp_dump({kLldpOnRail0});
  EXPECT_EQ(refusal(dump.substr(0, dump.size() - 3)),
            "f:5: the JSON ends before its ']', so the file is cut short");
  EXPECT_THAT(refusal(dump.substr(0, dump.find("EOS"))), HasSubstr("f:2: the JSON ends inside"));
  EXPECT_EQ(refusal("{\"lldp\": {},\n}"), "f:2: not valid JSON: '}' does not belong here");
  EXPECT_EQ(refusal("{\"lldp\": " + std::string(100'000, '[')),
            "f:1: it nests deeper than 100 levels");
  EXPECT_EQ(refusal("{\"lldp\":\nNaN}"), "f:2: not valid JSON: 'NaN' does not belong here");
  EXPECT_THAT(refusal(dump + dump), HasSubstr("joins several dumps"));
  EXPECT_EQ(notes(must(read(R"({"lldp": {}})"))), "0: lldpd has heard from no neighbour\n");
}

}  // namespace
}  // namespace fabricscope::testing::surveys
