#include "agent/switches/gnmi_tree.h"

#include <boost/algorithm/hex.hpp>

#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

// The profile named `name`, once those of `yaml` have been added to the built-in ones.
std::shared_ptr<const Profile> gnmi_profile(const std::string& name,
                                            const std::string& yaml = "[]") {
  Profiles profiles;
  std::shared_ptr<const Profile> found;
  testing::must(read_yaml(fmt::format("{{name: {}, profiles: {}}}", name, yaml), "test",
                          [&](const YamlValue& root) {
                            profiles.add(root.at("profiles"));
                            found = profiles.named(root.at("name"));
                          }));
  return found;
}

gnmi::SubscribeResponse gnmi_response(const std::string& hex) {
  gnmi::SubscribeResponse response;
  EXPECT_TRUE(response.ParseFromString(boost::algorithm::unhex(hex)));
  return response;
}

// The bytes in these two tests are from `protoc --encode`, with gnmi.proto 0.10.0 of the
// specification.
TEST(GnmiWire, RequestsAreAsTheSpecificationEncodesThem) {
  const auto request = [](const std::string& keys, Duration interval) {
    const auto profile = gnmi_profile("p", "[{name: p, protocol: gnmi, " + keys + "}]");
    return boost::algorithm::hex_lower(
        subscribe_request(*profile, profile->subscriptions[0], interval).SerializeAsString());
  };
  EXPECT_EQ(request("subscribe: [{target: DB, origin: oc, path: '/a/b[k=*]'}]", 10s),
            "0a2a0a042202444212200a1612026f631a030a01611a0b0a016212060a016b12012a1002"
            "1880c8afa0254004");
  EXPECT_EQ(request("encoding: proto, subscribe: [{path: a}]", 1s),
            "0a13120f0a051a030a01611002188094ebdc034002");
  EXPECT_EQ(request("encoding: json, subscribe: [{path: a}]", 1s),
            "0a11120f0a051a030a01611002188094ebdc03");
}

TEST(GnmiWire, EveryTypeOfValueIsReadAsTheSpecificationEncodesIt) {
  GnmiTree tree(gnmi_profile("p", R"([{name: p, protocol: gnmi, subscribe: [{path: p}], read: [
      {metric: rx_bytes, path: 'p[k={port}]/s'}, {metric: tx_bytes, path: 'p[k={port}]/u'},
      {metric: rx_power_dbm, path: 'p[k={port}]/i'}, {metric: tx_power_dbm, path: 'p[k={port}]/f'},
      {metric: up, path: 'p[k={port}]/b', true_if: ['true']},
      {metric: pre_fec_ber, path: 'p[k={port}]/d'}, {metric: mtu_bytes, path: 'p[k={port}]/l'},
      {metric: rx_power_low_dbm, path: 'p[k={port}]/x'},
      {metric: rx_errors, path: 'p[k={port}]/j'}, {metric: tx_errors, path: 'p[k={port}]/y'}]}])"));
  // With a timestamp, `atomic` and `duplicates`, which are not read.
  tree.apply({}, 0,
             gnmi_response(
                 "0ae70108f1c6fbfaa085c2b51612111a0c0a017012070a016b1202653122017422210a051a030a01"
                 "731a160a143138343436373434303733373039353531363135200222120a051a030a01751a091881"
                 "8080808080801022140a051a030a01691a0b10fdffffffffffffffff01220b0a051a030a01621a02"
                 "2001220e0a051a030a01661a05350000c03f22120a051a030a01641a097195d626e80b2e113e2218"
                 "0a051a030a01781a0f3a0d0883ffffffffffffffff01100222100a051a030a016c1a0742050a0318"
                 "a846220c0a051a030a016a1a03520137220e0a051a030a01791a055a032238223001")
                 .update());
  const PortReading port = tree.snapshot({}, 1s).ports.at(0);
  EXPECT_EQ(port.port, "e1");
  ASSERT_EQ(port.counts.size(), 4);
  EXPECT_EQ(port.count(Metric::RX_BYTES)->value, UINT64_MAX);         // string_val
  EXPECT_EQ(port.count(Metric::TX_BYTES)->value, 9007199254740993U);  // uint_val
  EXPECT_EQ(port.count(Metric::RX_ERRORS)->value, 7);                 // json_val
  EXPECT_EQ(port.count(Metric::TX_ERRORS)->value, 8);                 // json_ietf_val
  EXPECT_EQ(port.level(Metric::RX_POWER_DBM), -3);                    // int_val
  EXPECT_EQ(port.level(Metric::UP), 1);                               // bool_val
  EXPECT_EQ(port.level(Metric::TX_POWER_DBM), 1.5);                   // float_val
  EXPECT_EQ(port.level(Metric::PRE_FEC_BER), 1e-9);                   // double_val
  EXPECT_EQ(port.level(Metric::RX_POWER_LOW_DBM), -1.25);             // decimal_val
  EXPECT_EQ(port.level(Metric::MTU_BYTES), 9000);                     // leaflist_val

  // A `delete` of u.
  tree.apply({}, 0, gnmi_response("0a17120e1a0c0a017012070a016b120265312a051a030a0175").update());
  const PortReading rest = tree.snapshot({}, 1s).ports.at(0);
  EXPECT_EQ(rest.count(Metric::TX_BYTES), nullptr);
  EXPECT_EQ(rest.counts.size(), 3);
  EXPECT_TRUE(gnmi_response("1801").sync_response());
}

class GnmiTreeTest : public ::testing::Test {
 protected:
  void use(const std::string& profile) {
    tree_ = std::make_unique<GnmiTree>(gnmi_profile(profile));
  }

  // The whole of a switch's tree, or part of it, as one value at the root.
  void send(size_t stream, const std::string& json) {
    gnmi::Notification notification;
    notification.add_update()->mutable_val()->set_json_ietf_val(json);
    tree_->apply(now_, stream, notification);
  }

  void send_octets(const std::string& octets) {
    send(0, R"({"interfaces": {"interface": [{"name": "e1", "state": {"counters": {"in-octets": )" +
                octets + "}}}]}}");
  }

  std::map<std::string, PortReading> ports() {
    Reading reading = tree_->snapshot(now_, 15s);
    problem_ = reading.problem;
    std::map<std::string, PortReading> named;
    for (const PortReading& it : reading.ports) EXPECT_TRUE(named.emplace(it.port, it).second);
    return named;
  }

  std::unique_ptr<GnmiTree> tree_ = std::make_unique<GnmiTree>(gnmi_profile("openconfig"));
  GnmiTree::Moment now_ = GnmiTree::Moment() + 1h;
  std::string problem_;
};

TEST_F(GnmiTreeTest, CountsInJsonStayWholePast2To53AsNumbersOrStrings) {
  for (const char* octets : {"9007199254740993", R"("9007199254740993")"}) {
    send_octets(octets);
    EXPECT_EQ(ports().at("e1").counts.at(0).value, 9007199254740993U);
  }
  send_octets("9.007199254740993e15");
  EXPECT_TRUE(ports().empty());
  EXPECT_THAT(problem_, ::testing::StartsWith("rx_bytes of e1 is"));
}

TEST_F(GnmiTreeTest, CountsAreAsOldAsTheirArrivalUntilTheyHaveStoodStillForARound) {
  send_octets("1");
  now_ += 4s;
  EXPECT_EQ(ports().at("e1").age, 4s);
  now_ += 20s;
  EXPECT_EQ(ports().at("e1").age, 0s);
}

TEST_F(GnmiTreeTest, ThePortsOfABreakoutShareASerialNumberAndDivideTheLanes) {
  send(0, R"({"openconfig-interfaces:interfaces": {"interface": [
      {"name": "e1/1", "state": {"transceiver": "x1", "physical-channel": [0, 1]}},
      {"name": "e1/2", "state": {"transceiver": "x1", "physical-channel": [2]}}]}})");
  send(3, R"({"components": {"component": [{"name": "x1", "transceiver": {
      "state": {"serial-no": "AB12345"},
      "thresholds": {"threshold": [
        {"severity": "openconfig-alarm-types:CRITICAL", "state": {"input-power-lower": "-14"}},
        {"severity": "openconfig-alarm-types:WARNING", "state": {"input-power-lower": "-10"}}]},
      "physical-channels": {"channel": [
        {"index": 1, "state": {"input-power": {"instant": "-1.5"}}},
        {"index": 2, "state": {"input-power": {"instant": "-9"}}}]}}}]}})");
  auto read = ports();
  for (const char* name : {"e1/1", "e1/2"}) {
    EXPECT_EQ(read[name].facts.transceiver(), "AB12345");
    EXPECT_EQ(read[name].level(Metric::RX_POWER_LOW_DBM), -10);
    EXPECT_EQ(read[name].levels.size(), 2);
  }
  EXPECT_EQ(read["e1/1"].level({Metric::RX_POWER_DBM, 1}), -1.5);
  EXPECT_EQ(read["e1/2"].level({Metric::RX_POWER_DBM, 2}), -9);

  tree_->forget(3);
  EXPECT_TRUE(ports().empty());
}

TEST_F(GnmiTreeTest, OpenConfigQueuesAndFec) {
  send(1, R"({"interfaces": {"interface": [{"name": "e1", "openconfig-if-ethernet:ethernet": {
      "state": {"port-speed": "openconfig-if-ethernet:SPEED_800GB",
                "negotiated-port-speed": "openconfig-if-ethernet:SPEED_UNKNOWN",
                "counters": {"in-symbol-error": "4", "fec-uncorrectable-blocks": "5"}}}}]}})");
  send(2, R"({"qos": {"interfaces": {"interface": [{"interface-id": "e1", "output": {"queues": {
      "queue": [{"name": "3", "state": {"ecn-marked-pkts": "6"}}]}}}]}}})");
  const PortReading port = ports().at("e1");
  ASSERT_EQ(port.counts.size(), 3);
  EXPECT_EQ(port.level(Metric::SPEED_GBPS), 800);
  EXPECT_EQ(port.count(Metric::RX_SYMBOL_ERRORS)->value, 4);
  EXPECT_EQ(port.count(Metric::FEC_UNCORRECTABLE_BLOCKS)->value, 5);
  EXPECT_EQ(port.count({Metric::TX_ECN_MARKS, 3})->value, 6);
}

TEST_F(GnmiTreeTest, OneSonicPortsAliasMayBeAnothersName) {
  use("sonic");
  send(0, R"({"COUNTERS": {"Ethernet*": {"Ethernet1": {"SAI_PORT_STAT_IF_IN_OCTETS": "100"},
                                          "Ethernet2": {"SAI_PORT_STAT_IF_IN_OCTETS": "101"},
                                          "Ethernet7": {"SAI_PORT_STAT_IF_IN_OCTETS": "107"}}}})");
  send(2, R"({"PORT_TABLE": {"Ethernet0": {"alias": "Ethernet1", "mtu": "1500"},
                             "Ethernet1": {"alias": "Ethernet2", "mtu": "9100"},
                             "Ethernet7": {"mtu": "9100"}}})");
  const auto read = ports();
  EXPECT_EQ(read.size(), 3);
  EXPECT_EQ(read.at("Ethernet0").counts.at(0).value, 100);
  EXPECT_EQ(read.at("Ethernet0").level(Metric::MTU_BYTES), 1500);
  EXPECT_EQ(read.at("Ethernet1").counts.at(0).value, 101);
  EXPECT_EQ(read.at("Ethernet7").counts.at(0).value, 107);
}

TEST_F(GnmiTreeTest, ASwitchThatMakesUpPortsCannotUseUpTheMemory) {
  for (int port = 0; port < 5000; ++port) {
    send(0, fmt::format(R"({{"interfaces": {{"interface": [{{"name": "e{}", "state": {{
        "oper-status": "UP"}}}}]}}}})",
                        port));
  }
  EXPECT_EQ(ports().size(), 4096);
}

}  // namespace
}  // namespace fabricscope::agent
