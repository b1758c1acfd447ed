#include <linux/dcbnl.h>
#include <linux/ethtool_netlink.h>
#include <linux/rtnetlink.h>

#include "agent/counters/ethtool.h"
#include "agent/counters/netlink.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

template <class T>
std::string netlink_bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The content must fill whole words.
std::string netlink_attribute(int type, const std::string& content) {
  return netlink_bytes(nlattr{static_cast<uint16_t>(sizeof(nlattr) + content.size()),
                              static_cast<uint16_t>(type)}) +
         content;
}

TEST(Ethtool, FecHasATotalAndThenItsLanes) {
  const std::string reply =
      netlink_attribute(ETHTOOL_A_FEC_ACTIVE, netlink_bytes(51)) +
      netlink_attribute(
          ETHTOOL_A_FEC_STATS | NLA_F_NESTED,
          netlink_attribute(ETHTOOL_A_FEC_STAT_CORRECTED, "") +
              netlink_attribute(ETHTOOL_A_FEC_STAT_UNCORR, netlink_bytes(uint64_t{4})) +
              netlink_attribute(ETHTOOL_A_FEC_STAT_CORR_BITS,
                                netlink_bytes(std::array<uint64_t, 3>{1000, 2, 998})));
  PortReading port;
  for (size_t length = 0; length < reply.size(); ++length) add_fec(reply.substr(0, length), port);
  EXPECT_THAT(port.counts, IsEmpty());
  add_fec(reply, port);
  ASSERT_EQ(port.counts.size(), 4U);
  EXPECT_EQ(port.count(Metric::FEC_UNCORRECTABLE_BLOCKS)->value, 4U);
  EXPECT_EQ(port.count(Metric::FEC_CORRECTED_BITS)->value, 1000U);
  EXPECT_EQ(port.count({Metric::FEC_CORRECTED_BITS, 1})->value, 998U);
}

TEST(Ethtool, PfcRequestsAreSentAndIndicationsReceived) {
  ieee_pfc pfc{.pfc_en = 1 << 3};
  pfc.requests[3] = 7;
  pfc.indications[3] = 9;
  PortReading port;
  add_pfc(netlink_attribute(DCB_ATTR_IEEE, ""), port);
  EXPECT_THAT(port.levels, IsEmpty());
  add_pfc(
      netlink_attribute(DCB_ATTR_IEEE, netlink_attribute(DCB_ATTR_IEEE_PFC, netlink_bytes(pfc))),
      port);
  EXPECT_EQ(port.level(Metric::PFC_PRIORITIES), 8);
  ASSERT_EQ(port.counts.size(), 2U);
  EXPECT_EQ(port.count({Metric::TX_PFC_FRAMES, 3})->value, 7U);
  EXPECT_EQ(port.count({Metric::RX_PFC_FRAMES, 3})->value, 9U);
}

TEST(Ethtool, WhatADriverLacksIsNoErrorButAMissingInterfaceIs) {
  PortReading port;
  Ethtool loopback("lo");
  EXPECT_TRUE(loopback.add_statistics(port));
  loopback.add_fec_and_pfc(port);
  loopback.add_firmware(port);
  EXPECT_THAT(testing::error_of(loopback.add_transceiver(port)),
              ::testing::AnyOf("(no error)", HasSubstr("CAP_NET_ADMIN")));
  EXPECT_THAT(port.counts, IsEmpty());
  EXPECT_THAT(port.levels, IsEmpty());
  EXPECT_EQ(testing::error_of(Ethtool("absent0").add_statistics(port)),
            "cannot read the statistics of absent0: No such device");
}

TEST(Netlink, GivesTheKernelsAnswerOrItsRefusal) {
  const auto ask_about = [](const std::string& interface) {
    NetlinkRequest request(NETLINK_ROUTE, RTM_GETLINK, ifinfomsg{});
    request.add_text(IFLA_IFNAME, interface);
    return request.send();
  };
  const std::string reply = ask_about("lo").value();
  EXPECT_EQ(attribute(reply, IFLA_IFNAME), std::string("lo") + '\0');
  EXPECT_GT(value_of<uint32_t>(attribute(reply, IFLA_MTU)), 0U);
  EXPECT_EQ(ask_about("absent0").error(), ENODEV);
}

}  // namespace
}  // namespace fabricscope::agent
