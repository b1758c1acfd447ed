#include <boost/algorithm/string/split.hpp>
#include <fmt/format.h>

#include "agent/surveys/gnmi_surveyor.h"
#include "agent/surveys/host_lldp.h"
#include "agent/surveys/snmp_surveyor.h"
#include "common/base/text.h"
#include "common/process/command.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {
namespace surveys {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Moment = SurveySchedule::Moment;

// "swp1 [aliases] addresses -> device [port names] switch"
std::vector<std::string> lines_of(const wire::Survey& survey) {
  std::vector<std::string> lines;
  for (const wire::Survey::Port& port : survey.ports()) {
    std::string& line = lines.emplace_back(port.name());
    if (!port.aliases().empty()) line += fmt::format(" [{}]", fmt::join(port.aliases(), ","));
    for (const std::string& it : port.addresses())
      line += " " + IpAddress::from_bytes(it).value_or(IpAddress()).text();
    if (!port.has_neighbour()) continue;
    const wire::Survey::Neighbour& far = port.neighbour();
    line += fmt::format(" -> {} [{}]{}", far.device(), fmt::join(far.port_names(), ","),
                        far.is_switch() ? " switch" : "");
  }
  return lines;
}

std::vector<std::string> lines_of(const std::optional<Findings>& findings) {
  if (!findings) return {"no survey"};
  const std::vector<PortReading> ports = {{.port = "et-0/0/1"}};
  return lines_of(switch_survey("leaf", *findings, ports));
}

LldpNeighbor heard(const std::string& name, uint64_t subtype, const std::string& id,
                   const std::string& description = "", uint8_t capabilities = 0,
                   const std::string& system = "") {
  LldpNeighbor it{.chassis = {.name = name, .description = system},
                  .port_description = description};
  set_port_id(it, subtype, id);
  set_capabilities(it, capabilities);
  return it;
}

std::string far_end(const std::vector<LldpNeighbor>& all) {
  const auto lines = lines_of(Findings{{"p", {.heard = all}}});
  return lines.empty() ? "" : lines[0].substr(5);
}

TEST(SurveyedNeighbours, HaveTheBestNameOfTheirPortFirst) {
  EXPECT_EQ(far_end({heard("s", 5, "swp1", "to a leaf")}), "s [swp1,to a leaf]");
  EXPECT_EQ(far_end({heard("h", 3, "0C42.A100.0001", "eth0")}), "h [eth0,0c:42:a1:00:00:01]");
  EXPECT_EQ(far_end({heard("h", 3, {"\x0c\0\0\0\0\1", 6}, "a NIC")}),
            "h [0c:00:00:00:00:01,a NIC]");
  EXPECT_EQ(far_end({heard("junos", 7, "523", "et-0/0/1.0")}), "junos [et-0/0/1,523]");
  EXPECT_EQ(far_end({heard("s", 7, "etp2", "Ethernet4", 0, "SONiC 4")}),
            "s [Ethernet4,etp2] switch");
  EXPECT_EQ(far_end({heard("localhost", 5, "eth0")}), " [eth0]");
  const std::string garbled = far_end({heard("a\xff\n" + std::string(999, 'b'), 5, "x")});
  EXPECT_EQ(garbled, printable(garbled));
  EXPECT_LT(garbled.size(), 300);
}

TEST(SurveyedNeighbours, AreSwitchesUnlessTheyAreLinuxHostsThatRunContainers) {
  EXPECT_EQ(far_end({heard("s", 5, "Eth1/1", "", 0x20)}), "s [Eth1/1] switch");
  EXPECT_EQ(far_end({heard("s", 5, "swp1", "", 0x08, "Debian Linux 6")}), "s [swp1] switch");
  EXPECT_EQ(far_end({heard("h", 5, "eth0", "", 0x28, "Ubuntu Linux 6")}), "h [eth0]");
  EXPECT_EQ(far_end({heard("h", 5, "eth0", "", 0x01)}), "h [eth0]");
}

TEST(SurveyedNeighbours, AreNoneWhereAPortHearsSeveral) {
  EXPECT_EQ(far_end({heard("a", 5, "eth0"), heard("b", 5, "eth0")}), "");
  EXPECT_EQ(far_end({heard("a", 5, "swp1"), heard("a", 5, "swp2")}), "");
  EXPECT_EQ(far_end({heard("", 3, "0c42a1000001"), heard("a", 5, "eth0")}), "a [eth0]");
  EXPECT_EQ(far_end({heard("a", 5, "Gi1", "Gig1"), heard("a", 5, "Gig1")}), "a [Gi1,Gig1]");
}

TEST(SurveyedNeighbours, AreLeftOutOnManagementPorts) {
  Findings findings;
  for (const char* port : {"Management1", "mgmt0", "eth0", "re0:mgmt-0", "Ethernet0"})
    findings[port].heard = {heard("other", 5, "1")};
  EXPECT_THAT(lines_of(findings), ElementsAre("Ethernet0 -> other [1]"));
}

TEST(SurveySchedules, AreDenseAfterAChangeAndThenOnceAMinute) {
  SurveySchedule schedule;
  std::vector<int> times;
  for (int second = 0; second < 400; second += 10) {
    schedule.observe(second < 230 ? 1 : 2);
    if (schedule.start(Moment() + std::chrono::seconds(second))) times.push_back(second);
  }
  EXPECT_THAT(times, ElementsAre(0, 10, 20, 40, 80, 140, 200, 230, 240, 250, 270, 310, 370));
}

class SurveyBySnmp : public ::testing::Test {
 protected:
  using Oid = std::vector<uint32_t>;
  static constexpr const char* kLocal = "1.0.8802.1.1.2.1.3.7.1";
  static constexpr const char* kRemote = "1.0.8802.1.1.2.1.4.1.1";
  static constexpr const char* kAddresses = "1.3.6.1.2.1.4.34.1";

  static Oid oid_of(const std::string& text) {
    std::vector<std::string> parts;
    boost::split(parts, text, [](char c) { return c == '.'; });
    Oid oid(parts.size());
    std::ranges::transform(parts, oid.begin(), [](const auto& it) { return std::stoul(it); });
    return oid;
  }

  void set(const std::string& table, int column, const std::string& row, const Field& field) {
    values[oid_of(fmt::format("{}.{}.{}", table, column, row))] = field;
  }

  void plug(int local_port, double subtype, const std::string& id, const std::string& description) {
    const std::string port = std::to_string(local_port);
    set(kLocal, 2, port, {subtype});
    set(kLocal, 3, port, {id});
    set(kLocal, 4, port, {description});
    const std::string row = "900." + port + ".1";
    set(kRemote, 6, row, {5.0});
    set(kRemote, 7, row, {"swp" + port});
    set(kRemote, 9, row, {"spine"});
    set(kRemote, 12, row, {std::string("\x28\0", 2)});
  }

  bool walk(std::span<const uint32_t> column, size_t /*rows*/, const SnmpSession::Visit& visit) {
    if (std::ranges::equal(column, failing)) return false;
    for (const auto& [oid, field] : values) {
      if (oid.size() > column.size() && std::equal(column.begin(), column.end(), oid.begin()))
        visit(std::span(oid).subspan(column.size()), field);
    }
    return true;
  }

  std::vector<std::string> survey(Duration after = 10s) {
    now += after;
    return lines_of(surveyor.survey(now, names));
  }

  std::map<Oid, Field> values;
  Oid failing;
  Moment now = Moment() + 1h;
  SnmpSurveyor::Names names = {{1, "lo"},   {2, "Ethernet1/2"}, {3, "swp3"},
                               {4, "swp4"}, {523, "et-0/0/1"},  {524, "et-0/0/1.0"}};
  SnmpSurveyor surveyor{std::bind_front(&SurveyBySnmp::walk, this)};
};

TEST_F(SurveyBySnmp, JoinsThroughTheLocalPortTable) {
  const std::string mac("\x0c\0\0\0\0\x03", 6);
  set("1.3.6.1.2.1.2.2.1", 6, "3", {mac});
  plug(1, 5, "Eth1/2", "to a spine");
  plug(2, 3, mac, "");
  plug(3, 7, "523", "");
  plug(4, 5, "unheard-of", "");
  plug(5, 3, std::string(6, '\1'), "swp4");
  EXPECT_THAT(survey(), ElementsAre("Ethernet1/2 [Eth1/2] -> spine [swp1] switch",
                                    "et-0/0/1 [523,et-0/0/1.0] -> spine [swp3] switch",
                                    "swp3 [0c:00:00:00:00:03] -> spine [swp2] switch",
                                    "swp4 [01:01:01:01:01:01] -> spine [swp5] switch"));
}

TEST_F(SurveyBySnmp, ReadsTheAddressesOfEitherTable) {
  set(kAddresses, 3, "2.16.253.0.0.0.0.0.0.0.0.0.0.0.0.0.0.1", {3.0});
  set(kAddresses, 3, "4.20.254.128.0.0.0.0.0.0.0.0.0.0.0.0.0.1.0.0.0.3", {3.0});
  set("1.3.6.1.2.1.4.20.1", 2, "192.0.2.9", {524.0});
  EXPECT_THAT(survey(), ElementsAre("et-0/0/1 [et-0/0/1.0] 192.0.2.9", "swp3 fd00::1"));
  for (const char* row : {"1.4.127.0.0.1", "1.4.192.0.2.255", "1.192.0.2.1", "1.4.999.0.2.1", "1"})
    set(kAddresses, 3, row, {1.0});
  set(kAddresses, 4, "1.4.192.0.2.255", {3.0});
  EXPECT_THAT(survey(), ElementsAre("lo 192.0.2.1", "swp3 fd00::1"));
}

TEST_F(SurveyBySnmp, TakesNoFailureForALackOfNeighbours) {
  const auto plugged = ElementsAre("swp3 -> spine [swp1] switch");
  const auto none = ElementsAre("no survey");
  plug(1, 5, "swp3", "");
  const auto whole = values;
  EXPECT_THAT(survey(), plugged);
  failing = oid_of(std::string(kRemote) + ".9");
  EXPECT_THAT(survey(), none);
  failing.clear();
  values.erase(oid_of(std::string(kRemote) + ".6.900.1.1"));
  EXPECT_THAT(survey(), none) << "the row went during the walks";
  values.clear();
  EXPECT_THAT(survey(), none) << "LLDP is restarting";
  EXPECT_THAT(survey(5min), IsEmpty()) << "LLDP is off";
  values = whole;
  EXPECT_THAT(survey(), plugged);
  std::erase_if(values, [](const auto& it) { return it.first[7] == 4; });
  EXPECT_THAT(survey(), IsEmpty()) << "the neighbour has gone";
}

TEST_F(SurveyBySnmp, GoesOnWithoutATableThatNeverWorks) {
  set(kAddresses, 3, "1.4.192.0.2.1", {3.0});
  failing = oid_of(std::string(kRemote) + ".7");
  EXPECT_THAT(survey(), ElementsAre("no survey"));
  EXPECT_THAT(survey(40s), ElementsAre("swp3 192.0.2.1"));
}

class SurveyByGnmi : public ::testing::Test {
 protected:
  static std::shared_ptr<const Profile> two_tables() {
    Profile profile;
    profile.survey.resize(2);
    return std::make_shared<Profile>(profile);
  }

  void begin() {
    opened.clear();
    surveyor.begin(now);
  }

  void send(size_t stream, const std::string& json) {
    gnmi::SubscribeResponse response;
    response.mutable_update()->add_update()->mutable_val()->set_json_ietf_val(json);
    surveyor.on_message(stream, &response);
    response.set_sync_response(true);
    surveyor.on_message(stream, &response);
  }

  static constexpr const char* kNeighbours = R"({"LLDP_ENTRY_TABLE": {"Ethernet0": {
      "lldp_rem_sys_name": "spine", "lldp_rem_port_id": "swp1"}}})";
  static constexpr const char* kAddresses =
      R"({"INTF_TABLE": {"Ethernet0:fc00::1/126": {"scope": "global"}}})";
  static constexpr int kNotFound = 5;

  Moment now;
  std::vector<size_t> opened;
  std::vector<size_t> cancelled;
  GnmiSurveyor surveyor{two_tables(),
                        {7, [this](size_t it, const Subscription&) { opened.push_back(it); },
                         [this](size_t it) { cancelled.push_back(it); }}};
};

TEST_F(SurveyByGnmi, TakesNoFailureForALackOfNeighbours) {
  begin();
  send(opened[0], kNeighbours);
  EXPECT_THAT(lines_of(surveyor.finish(now)), ElementsAre("no survey"));
  send(opened[1], kAddresses);
  EXPECT_THAT(lines_of(surveyor.finish(now)), ElementsAre("Ethernet0 fc00::1 -> spine [swp1]"));
  EXPECT_THAT(cancelled, ElementsAre(7, 8));

  for (const std::string way : {"refused", "garbled", "silent"}) {
    begin();
    send(7, kNeighbours);
    if (way == "refused") surveyor.on_end(opened[0], kNotFound);
    if (way == "garbled") send(opened[0], "{");
    send(opened[1], kAddresses);
    now += 40s;
    EXPECT_THAT(lines_of(surveyor.finish(now)), ElementsAre("no survey")) << way;
    EXPECT_FALSE(surveyor.is_busy());
  }
  begin();
  send(opened[0], "{}");
  send(opened[1], kAddresses);
  EXPECT_THAT(lines_of(surveyor.finish(now)), ElementsAre("Ethernet0 fc00::1"));
}

TEST_F(SurveyByGnmi, GoesOnWithoutAPathThatIsRefusedFromTheStart) {
  begin();
  surveyor.on_end(opened[0], kNotFound);
  send(opened[1], kAddresses);
  EXPECT_THAT(lines_of(surveyor.finish(now)), ElementsAre("Ethernet0 fc00::1"));
  begin();
  ASSERT_EQ(opened.size(), 1);
  send(opened[0], kAddresses);
  EXPECT_THAT(lines_of(surveyor.finish(now)), ElementsAre("Ethernet0 fc00::1"));
  now += 5min;
  begin();
  EXPECT_EQ(opened.size(), 2);
}

class SurveyOfAHost : public ::testing::Test {
 protected:
  std::string install(const std::string& script) const {
    const auto path = scratch.write("bin/lldpcli", "#!/bin/sh\n" + script + "\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }

  static std::string interface(const std::string& name, const std::string& port) {
    return R"({"name": ")" + name + R"(", "rid": "1", "chassis": [{"id": [{"value": "x"}],
        "name": [{"value": "leaf"}], "capability": [{"type": "Bridge", "enabled": true}]}],
        "port": [{"id": [{"type": "ifname", "value": ")" +
           port + R"("}]}]})";
  }

  std::vector<wire::Survey> read() const {
    const Reading reading = testing::must(source->read({}));
    EXPECT_EQ(reading.problem, "");
    return reading.surveys;
  }

  testing::Scratch scratch;
  std::unique_ptr<Source> source = make_host_lldp_source("gpu-01",
                                                         {{.port = "mlx5_0", .interface = "eth0"},
                                                          {.port = "vlan7", .interface = "vlan7"},
                                                          {.port = "bond0", .interface = "bond0"}},
                                                         scratch.path(), scratch.path() / "bin");
};

TEST_F(SurveyOfAHost, HasTheProbedNicsUnderTheirNamesInTheTopology) {
  for (const char* lower : {"vlan7/lower_eth1", "bond0/lower_eth2", "bond0/lower_eth3"})
    scratch.write(std::string("class/net/") + lower, "");
  install(R"([ "$*" = "-f json0 show neighbors" ] && echo '{"lldp": [{"interface": [)" +
          interface("eth0", "swp1") + "," + interface("eth1", "swp2") + "," +
          interface("eth2", "swp3") + "," + interface("eth3", "swp4") + "," +
          interface("eno1", "swp5") + "]}]}'");
  const auto surveys = read();
  ASSERT_EQ(surveys.size(), 1);
  EXPECT_EQ(surveys[0].device(), "gpu-01");
  EXPECT_TRUE(surveys[0].is_host());
  EXPECT_THAT(lines_of(surveys[0]), ElementsAre("mlx5_0 [eth0] -> leaf [swp1] switch",
                                                "vlan7 [eth1] -> leaf [swp2] switch"));

  install(R"(echo '{"lldp": [{}]}')");
  scratch.write("class/net/eth0/carrier_changes", "2");
  EXPECT_THAT(lines_of(read().at(0)), IsEmpty());
}

TEST_F(SurveyOfAHost, IsNotMadeWhereLldpdCannotBeAsked) {
  EXPECT_THAT(read(), IsEmpty());
  for (const char* script : {R"(echo '{"lldp": [{}]}'; exit 1)", R"(echo '{"lldp": [')", "true"}) {
    install(script);
    const auto fresh = make_host_lldp_source("h", {}, scratch.path(), scratch.path() / "bin");
    EXPECT_THAT(testing::must(fresh->read({})).surveys, IsEmpty()) << script;
  }
}

TEST_F(SurveyOfAHost, EndsAProgramThatHangsOrNeverStopsPrinting) {
  const auto outcome = [&](const std::string& script, Duration limit) {
    return testing::error_of(output_of({install(script)}, limit, 1000, {}));
  };
  EXPECT_THAT(outcome("exec sleep 30", 50ms), HasSubstr("did not finish"));
  EXPECT_THAT(outcome("exec sleep 30 >&-", 50ms), HasSubstr("did not finish"));
  EXPECT_THAT(outcome("exec yes", 30s), HasSubstr("printed over 1000 bytes"));
}

}  // namespace surveys
}  // namespace
}  // namespace fabricscope::agent
