// Probe packets between releases.
#include <boost/algorithm/hex.hpp>

#include "agent/probe/nic_prober.h"
#include "tests/resilience/golden_packets.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using testing::kStart;

const IpAddress kHere = IpAddress::parse("198.18.0.1").value();
const Endpoint kPeer{IpAddress::parse("fd00::2").value(), 7413, 0x313233, 0x4142,
                     0x1112131415161718};
constexpr FlowId kFlow{0x0102030405060708};

wire::ProbeKey golden_key() {
  wire::ProbeKey key;
  key.set_id(7);
  key.set_secret("0123456789abcdef");
  return key;
}

Header header_of(const std::string& hex) {
  Header header{};
  boost::algorithm::unhex(hex, header.begin());
  return header;
}

const Packet kGoldenProbe{.size = 1024,
                          .flow = kFlow,
                          .sequence = 77,
                          .sender = kPeer,
                          .traffic_class = 106,
                          .answer_port = 61000,
                          .unheard = true,
                          .retrace = true,
                          .scout = true};

TEST(GoldenPackets, AreWrittenAndReadAsEver) {
  constexpr uint64_t kEpoch = 0x6162636465666768;
  const std::vector<std::pair<const char*, Packet>> packets = {
      {golden::kProbe, kGoldenProbe},
      {golden::kAnswer,
       {.kind = PacketKind::kAnswer,
        .size = 1024,
        .flow = kFlow,
        .sequence = 77,
        .sender = kPeer,
        .probe_epoch = kEpoch,
        .vouch = 0x51525354,
        .received = ~2ULL,
        .turnaround_sequence = 76,
        .turnaround_ns = 12345,
        .unpinned = true}},
      {golden::kTrace,
       {.kind = PacketKind::kTrace, .flow = kFlow, .sequence = 77, .sender = kPeer}},
      {golden::kHello, {.kind = PacketKind::kHello, .flow = kFlow, .sender = kPeer}},
      {golden::kRefusal,
       {.kind = PacketKind::kRefusal,
        .flow = kFlow,
        .sequence = 77,
        .sender = kPeer,
        .probe_epoch = kEpoch}}};
  PacketCodec codec(golden_key());
  for (const auto& [hex, packet] : packets) {
    EXPECT_EQ(codec.encode(packet, kHere), header_of(hex)) << hex;
    EXPECT_EQ(codec.decode(header_of(hex), packet.size, kHere), packet) << hex;
  }
  // The analyzer compares a prober's with its responder's.
  EXPECT_EQ(codec.fingerprint(kPeer), 0x4ba5388dU);
}

TEST(GoldenPackets, OfALaterReleaseAreReadAsFarAsTheyAreKnown) {
  PacketCodec codec(golden_key());
  std::vector<uint8_t> extended(1024, 0xee);
  std::ranges::copy(header_of(golden::kProbeWithExtensions), extended.begin());
  EXPECT_EQ(codec.decode(extended, 1024, kHere), kGoldenProbe);
  EXPECT_EQ(codec.decode(header_of(golden::kUnknownKind), 96, kHere),
            tl::unexpected(DropReason::kVersion));
  Packet foreign = kGoldenProbe;
  foreign.version = 2;
  EXPECT_EQ(codec.decode(header_of(golden::kProbeOfVersion2), 1024, kHere), foreign);
}

class Mailbox : public Transport {
 public:
  const TransportInfo& info() const override { return info_; }
  bool claim(uint16_t /*source_port*/) override { return true; }
  SendOutcome send(const Outgoing& packet) override {
    sent.push_back(codec.decode(packet.header, packet.size, kPeer.address).value());
    return {};
  }
  void poll(TransportEvents& events) override {
    for (const Packet& it : std::exchange(inbox, {}))
      events.on_received(codec.encode(it, kHere), it.size, {});
  }

  PacketCodec codec{golden_key()};
  std::vector<Packet> sent;
  std::vector<Packet> inbox;

 private:
  TransportInfo info_{.endpoint = {kHere, 7413}, .max_payload_bytes = 1400};
};

class OtherVersion : public ::testing::Test {
 protected:
  OtherVersion() {
    plan.add_sizes(128);
    plan.set_timeout_us(500'000);
    *plan.mutable_key() = golden_key();
    wire::Plan::Flow& flow = *plan.add_probed();
    flow.set_id(number(kFlow));
    flow.set_interval_us(100'000);
    *flow.mutable_peer() = kPeer.to_message();
  }

  // For five seconds the peer replies to each probe so, if at all.
  wire::FlowTrouble probe(std::optional<PacketKind> kind, uint8_t version) {
    nic.apply(kStart, plan, 0);
    for (Time now = kStart; now < kStart + 5s; now += 20ms) {
      nic.run(now);
      for (const Packet& it : std::exchange(mail->sent, {})) {
        if (!kind) continue;
        mail->inbox.push_back({.kind = *kind,
                               .flow = it.flow,
                               .sequence = it.sequence,
                               .sender = kPeer,
                               .probe_epoch = it.sender.epoch,
                               .version = version});
      }
    }
    wire::Report report;
    report.add_delivered(0);
    report.add_network_rtt_ns(0);
    report.add_host_delay_ns(0);
    nic.report(kStart + 5s, report);
    EXPECT_EQ(report.delivered(0), 0U);
    return report.troubles().at(0);
  }

  wire::Plan plan;
  ProbeCounters counters;
  Mailbox* mail = new Mailbox;
  NicProber nic{kStart, std::unique_ptr<Transport>(mail), 1, 0, golden_key(), counters};
};

TEST_F(OtherVersion, SilenceIsLoss) { EXPECT_GT(probe(std::nullopt, 2).lost_size(), 40); }

TEST_F(OtherVersion, ARefusalExcusesTheProbe) {
  const wire::FlowTrouble trouble = probe(PacketKind::kRefusal, 2);
  EXPECT_EQ(trouble.lost_size(), 0);
  EXPECT_GE(trouble.excused(), 48U);
  EXPECT_EQ(counters.probes_refused, trouble.excused());
}

TEST_F(OtherVersion, SoDoesAnAnswerThatCannotBeRead) {
  EXPECT_EQ(probe(PacketKind::kAnswer, 2).lost_size(), 0);
}

TEST_F(OtherVersion, ItsProbeIsRefusedOnceAndLeavesNoReceipt) {
  Packet foreign = kGoldenProbe;
  foreign.version = 2;
  mail->inbox = {foreign, foreign};
  nic.run(kStart);
  ASSERT_EQ(mail->sent.size(), 1U);
  EXPECT_EQ(mail->sent[0], (Packet{.kind = PacketKind::kRefusal,
                                   .flow = kFlow,
                                   .sequence = 77,
                                   .sender = nic.endpoint(),
                                   .probe_epoch = kPeer.epoch}));
  EXPECT_FALSE(nic.has_urgent_news(kStart));
  EXPECT_EQ(counters.dropped[index(DropReason::kVersion)], 2U);
}

}  // namespace
}  // namespace fabricscope::agent
