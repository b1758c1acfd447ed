// The UDP transport on real sockets, over loopback.
#include <net/if.h>

#include "agent/probe/nic_prober.h"
#include "agent/transport/socket.h"
#include "agent/transport/transports.h"
#include "tests/support/scratch.h"

namespace fabricscope::agent {
namespace {

using ::testing::ElementsAre;
using testing::must;

class Udp : public ::testing::Test {
 protected:
  Udp() {
    key.set_secret("0123456789abcdef");
    open(::if_nametoindex("lo"));
  }

  void open(unsigned interface_index) {
    auto transport = must(open_udp(
        {.address = here, .interface = "lo", .interface_index = interface_index, .mtu = 1500},
        poller));
    nic = std::make_unique<NicProber>(testing::kStart, std::move(transport), 1, 0, key, counters);
  }

  Header probe(uint32_t sequence, uint16_t size, uint16_t answer_port = 0,
               bool scout = false) const {
    return PacketCodec(key).encode(
        {.size = size,
         .flow = FlowId{1},
         .sequence = sequence,
         .sender = {.address = there, .udp_port = peer.port(), .epoch = 1},
         .answer_port = answer_port,
         .scout = scout},
        here);
  }

  void send(std::span<const uint8_t> start, size_t size) {
    EXPECT_EQ(peer.send({here, nic->endpoint().udp_port, start, size}), 0);
  }

  // Loopback delivers within the sender's call, so this waits only once all is done.
  void run() {
    do {
      poller.wait(20ms);
      nic->run(testing::kStart);
    } while (!poller.ready().empty());
  }

  Packet next_answer() {
    const Datagram datagram = peer.receive().value();
    return PacketCodec(key).decode(datagram.bytes(), datagram.size, there).value();
  }

  IpAddress here = *IpAddress::parse("127.0.74.1");
  IpAddress there = *IpAddress::parse("127.0.74.2");
  wire::ProbeKey key;
  Poller poller;
  ProbeCounters counters;
  std::unique_ptr<NicProber> nic;
  UdpSocket peer = must(UdpSocket::open(there, 0));
};

TEST_F(Udp, AnAnswerIsItsProbesSizeAndCarriesTheLastTurnaround) {
  EXPECT_EQ(nic->info().max_payload_bytes, 1472);
  send(probe(1, 1472), 1472);
  run();
  EXPECT_EQ(next_answer().size, 1472);
  send(probe(3, 96), 96);
  run();
  const Packet answer = next_answer();
  EXPECT_EQ(answer.received, 0b101U);
  EXPECT_EQ(answer.turnaround_sequence, 1U);
  EXPECT_GT(answer.turnaround_ns, 0U);
  EXPECT_EQ(nic->info().timestamps, wire::NicReport::TIMESTAMPS_KERNEL);
}

TEST_F(Udp, ASourcePortThatIsTakenIsAdmitted) {
  const UdpSocket squatter = must(UdpSocket::open(here, 0));
  send(probe(1, 96, squatter.port()), 96);
  run();
  EXPECT_TRUE(next_answer().unpinned);
}

TEST_F(Udp, AProbesHopLimitGivesTheLengthOfTheWayBack) {
  wire::Plan plan;
  *plan.mutable_key() = key;
  plan.add_answered()->set_id(1);
  plan.mutable_answered(0)->set_scout(true);
  *plan.mutable_answered(0)->mutable_peer() = Endpoint{there, peer.port()}.to_message();
  nic->apply(testing::kStart, plan, 0);
  const Header header = probe(1, 96);
  EXPECT_EQ(peer.send({here, nic->endpoint().udp_port, header, 96, 0, kFullHopLimit - 3}), 0);
  run();
  wire::Report report;
  nic->report(testing::kStart, report);
  ASSERT_EQ(report.traces_size(), 1);
  EXPECT_EQ(report.traces(0).hops_size(), 3);
  EXPECT_EQ(peer.receive().value().hop_limit, kFullHopLimit);
}

TEST_F(Udp, HopLimitsAreReadOverIpv6Too) {
  const IpAddress loopback = *IpAddress::parse("::1");
  auto socket = UdpSocket::open(loopback, 0);
  if (!socket) GTEST_SKIP() << socket.error().message;
  EXPECT_EQ(socket->send({loopback, socket->port(), {}, 8, 0, 59}), 0);
  const Datagram datagram = socket->receive().value();
  EXPECT_EQ(datagram.hop_limit, 59);
  EXPECT_EQ(datagram.interface_index, ::if_nametoindex("lo"));
}

TEST_F(Udp, AScoutIsAnsweredOnlyIfItCameInByTheNicThatItIsFor) {
  send(probe(1, 96, 0, true), 96);
  run();
  EXPECT_TRUE(next_answer().scout);

  open(::if_nametoindex("lo") + 1);
  send(probe(1, 96, 0, true), 96);
  send(probe(2, 96), 96);
  run();
  EXPECT_EQ(next_answer().received, 0b01U);
  EXPECT_EQ(counters.dropped[index(DropReason::kStray)], 1U);
}

TEST_F(Udp, BadPacketsAreCountedAndNotAnswered) {
  const Header good = probe(1, 200);
  Header forged = good;
  ++forged[20];
  Header future = good;
  ++future[2];
  send(good, 200);
  send({}, 0);
  send({}, 500);
  send(future, 200);
  send(forged, 200);
  send(good, 200);
  run();
  EXPECT_THAT(counters.dropped, ElementsAre(1, 1, 1, 1, 1));
  EXPECT_EQ(next_answer().sequence, 1U);
  EXPECT_FALSE(peer.receive());
}

TEST_F(Udp, AnOverflowChangesTheVouch) {
  send(probe(1, 96), 96);
  run();
  const uint32_t before = next_answer().vouch;
  for (int i = 0; i < 5000; ++i) send({}, 8000);
  run();
  send(probe(2, 96), 96);
  run();
  EXPECT_GT(counters.receive_overruns, 0U);
  EXPECT_NE(next_answer().vouch, before);
}

}  // namespace
}  // namespace fabricscope::agent
