#include <netinet/in.h>
#include <netinet/udp.h>

#include <cstring>

#include "agent/transport/socket.h"
#include "agent/transport/transports.h"

namespace fabricscope::agent {
namespace {

constexpr uint32_t kIpv6AndUdpBytes = 48;
// Room for a round of the largest probes over a large leaf's uplinks, where the kernel allows it.
constexpr int kLoopQueueBytes = 4 << 20;

class UdpLoopSocket : public LoopSocket {
 public:
  UdpLoopSocket(UdpSocket socket, const NicChoice& choice)
      : socket_(std::move(socket)),
        port_(socket_.port()),
        traffic_class_(choice.traffic_class),
        most_bytes_(static_cast<uint16_t>(std::min<size_t>(
            std::max(choice.mtu, kIpv6AndUdpBytes) - kIpv6AndUdpBytes, kMaxPayloadBytes))) {}

  uint16_t max_payload_bytes() const override { return most_bytes_; }

  std::string send(const IpAddress& path, const Header& header, uint16_t size) override {
    const int error = socket_.send({path, port_, header, size, traffic_class_});
    // A full socket is waiting for the next hop's address, which a dead cable never brings.
    return error == 0 || error == EAGAIN ? "" : errno_text(error);
  }

  bool receive(std::vector<Returned>& packets) override {
    // ICMP's errors would take up the receive queue's room.
    while (socket_.receive_error()) {
    }
    const uint32_t drops_before = drops_;
    UdpSocket::Batch room;
    for (bool more = true; more;) {
      const std::span<const Datagram> batch = socket_.receive(room);
      for (const Datagram& it : batch) {
        Returned& packet =
            packets.emplace_back(Returned{{}, it.size, routers_passed(it.hop_limit)});
        std::memcpy(packet.start.data(), it.start.data(), packet.start.size());
      }
      more = batch.size() == room.size();
    }
    drops_ = socket_.drops();
    return drops_ == drops_before;
  }

 private:
  UdpSocket socket_;
  uint16_t port_;
  uint8_t traffic_class_;
  uint16_t most_bytes_;
  uint32_t drops_ = 0;
};

}  // namespace

Result<std::unique_ptr<LoopSocket>> open_loop_socket(const NicChoice& choice,
                                                     const IpAddress& home) {
  if (choice.interface.empty()) return fail("it has no network interface");
  auto socket = UdpSocket::open(home, 0, choice.interface);
  if (!socket) {
    return fail("{}; by its segment in the topology, {} needs that address", socket.error().message,
                choice.interface);
  }
  // A checksum covers the destination, which each switch changes. The probe has a check of its own.
  for (const int option : {UDP_NO_CHECK6_TX, UDP_NO_CHECK6_RX}) {
    const int on = 1;
    if (::setsockopt(socket->fd(), IPPROTO_UDP, option, &on, sizeof on) != 0)
      return fail("cannot turn off UDP's checksum: {}", errno_text());
  }
  socket->enlarge_receive_queue(kLoopQueueBytes);
  return std::make_unique<UdpLoopSocket>(std::move(*socket), choice);
}

}  // namespace fabricscope::agent
