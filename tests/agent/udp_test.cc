// The UDP transport on real sockets, over loopback.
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
    auto transport = must(open_udp({.address = here, .interface = "lo", .mtu = 1500}, poller));
    nic = std::make_unique<NicProber>(testing::kStart, std::move(transport), 1, 0, key, counters);
  }

  Header probe(uint32_t sequence, uint16_t size, uint16_t answer_port = 0) const {
    return PacketCodec(key).encode(
        {.size = size,
         .flow = FlowId{1},
         .sequence = sequence,
         .sender = {.address = there, .udp_port = peer.port(), .epoch = 1},
         .answer_port = answer_port},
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
