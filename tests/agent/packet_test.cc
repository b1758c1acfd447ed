#include "agent/probe/packet.h"

#include <netinet/ip.h>

#include <infiniband/verbs.h>

#include "agent/probe/transport.h"
#include "agent/transport/roce.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

PacketCodec codec_with(const std::string& secret) {
  wire::ProbeKey key;
  key.set_secret(secret);
  return PacketCodec(key);
}

class Packets : public ::testing::Test {
 protected:
  IpAddress here = *IpAddress::parse("198.18.0.1");
  PacketCodec codec = codec_with("0123456789abcdef");
  Packet packet{PacketKind::kAnswer,
                1024,
                FlowId{1ULL << 50},
                77,
                {*IpAddress::parse("fd00::2"), 1, 2, 3, 4},
                106,
                61000,
                true,
                false,
                5,
                6,
                ~0ULL,
                76,
                12345,
                true,
                true};
  Header header = codec.encode(packet, here);
};

TEST_F(Packets, ComeBackAsTheyWereWritten) {
  EXPECT_EQ(codec.decode(header, 1024, here), packet);
  EXPECT_EQ(quoted_sequence(std::span(header).first(12)), 77U);
  EXPECT_EQ(quoted_sequence(std::span(header).first(11)), std::nullopt);
}

TEST_F(Packets, ShowHowManyRoutersTheyPassedUnlessTheirStartIsOdd) {
  EXPECT_EQ(routers_passed(64), 0);
  EXPECT_EQ(routers_passed(61), 3);
  EXPECT_EQ(routers_passed(123), 5);
  EXPECT_EQ(routers_passed(254), 1);
  for (const int odd : {0, 1, 29, 65, 97}) EXPECT_EQ(routers_passed(odd), std::nullopt) << odd;
}

TEST_F(Packets, HaveTheirHopLimitWhereTheSystemsHeadersPutIt) {
  std::array<uint8_t, roce::kRoutingHeaderBytes> room{};
  room[offsetof(ibv_grh, hop_limit)] = 59;
  room[sizeof(ibv_grh) - sizeof(iphdr) + offsetof(iphdr, ttl)] = 61;
  EXPECT_EQ(roce::hop_limit_in(room, false), 59);
  EXPECT_EQ(roce::hop_limit_in(room, true), 61);
}

TEST_F(Packets, AreRefusedIfAnyBitChanges) {
  for (size_t bit = 0; bit < 8 * kHeaderBytes; ++bit) {
    Header changed = header;
    changed[bit / 8] ^= static_cast<uint8_t>(1 << bit % 8);
    const DropReason expected =
        bit < 16 ? DropReason::kStray : (bit < 24 ? DropReason::kVersion : DropReason::kForged);
    EXPECT_EQ(codec.decode(changed, 1024, here), tl::unexpected(expected)) << "bit " << bit;
  }
}

TEST_F(Packets, AreGoodForOneKeyOneNicAndOneSize) {
  const auto forged = tl::unexpected(DropReason::kForged);
  EXPECT_EQ(codec_with("another-key-here").decode(header, 1024, here), forged);
  EXPECT_EQ(codec.decode(header, 1024, *IpAddress::parse("198.18.0.3")), forged);
  EXPECT_EQ(codec.decode(header, 1025, here), forged);
  EXPECT_EQ(codec.decode(header, 96, here), tl::unexpected(DropReason::kShort));
  EXPECT_EQ(codec.decode(std::span(header).first(95), 95, here),
            tl::unexpected(DropReason::kShort));
}

TEST(Roce, EverySourcePortHasALabelThatLibibverbsAgreesWith) {
  for (uint32_t port = roce::kFirstPort; port <= 0xffff; ++port) {
    const uint32_t label = roce::flow_label_for(static_cast<uint16_t>(port));
    ASSERT_NE(label, 0U);
    ASSERT_EQ(ibv_flow_label_to_udp_sport(label), port);
  }
}

TEST(Roce, OnlyKnownDriversAreTrustedWithASourcePort) {
  EXPECT_EQ(roce::source_port_rule("mlx5_core"), wire::SourcePorts::RULE_FLOW_LABEL);
  EXPECT_EQ(roce::source_port_rule("rxe"), wire::SourcePorts::RULE_QUEUE_PAIR);
  EXPECT_EQ(roce::source_port_rule("bnxt_en"), wire::SourcePorts::RULE_UNKNOWN);
}

}  // namespace
}  // namespace fabricscope::agent
