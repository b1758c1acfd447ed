#include "agent/transport/source_sockets.h"
#include "agent/transport/transports.h"

namespace fabricscope::agent {
namespace {

constexpr uint32_t kIpv4UdpOverhead = 20 + 8;
constexpr uint32_t kIpv6UdpOverhead = 40 + 8;
// A tenth of a second of bursts in both directions, in jumbo frames.
constexpr int kReceiveQueueBytes = 2 << 20;

// Everything arrives on one socket, and leaves from the socket of its source port.
class UdpTransport : public Transport {
 public:
  UdpTransport(const NicChoice& choice, Poller& poller, UdpSocket listener)
      : poller_(poller),
        listener_(std::move(listener)),
        sources_(poller, choice.address, choice.interface, 0),
        interface_index_(choice.interface_index) {
    info_.endpoint = {.address = choice.address, .udp_port = listener_.port()};
    info_.source_ports.set_rule(wire::SourcePorts::RULE_SOCKET);
    info_.source_ports.set_first(kFirstSourcePort);
    info_.source_ports.set_last(kLastSourcePort);
    const uint32_t overhead = choice.address.is_v4() ? kIpv4UdpOverhead : kIpv6UdpOverhead;
    info_.max_payload_bytes = static_cast<uint16_t>(
        std::clamp<int64_t>(int64_t{choice.mtu} - overhead, kHeaderBytes, kMaxPayloadBytes));
  }

  const TransportInfo& info() const override { return info_; }

  bool claim(uint16_t source_port) override { return sources_.claim(source_port); }

  SendOutcome send(const Outgoing& packet) override {
    const bool timed =
        packet.tag.kind == PacketKind::kProbe || packet.tag.kind == PacketKind::kAnswer;
    return sources_.send(packet.source_port,
                         {packet.to.address, packet.to.udp_port, packet.header, packet.size,
                          packet.traffic_class, packet.hop_limit},
                         timed ? std::optional(packet.tag) : std::nullopt);
  }

  void poll(TransportEvents& events) override {
    sources_.poll(events);
    if (sources_.kernel_stamps()) info_.timestamps = wire::NicReport::TIMESTAMPS_KERNEL;
    for (const Poller::Ready& ready : poller_.ready()) {
      if (ready.fd != listener_.fd()) continue;
      // Nothing is sent from this socket, so an error on it is somebody's forgery.
      if (ready.error) listener_.receive_error();
      receive(events);
    }
  }

 private:
  void receive(TransportEvents& events) {
    UdpSocket::Batch room;
    for (size_t reads = 0; reads < kMostReadsPerPoll; reads += room.size()) {
      const std::span<const Datagram> batch = listener_.receive(room);
      const int64_t now_ns = realtime_ns();
      for (const Datagram& it : batch) {
        if (std::exchange(drops_, it.drops) != it.drops) events.on_overrun();
        events.on_received(it.bytes(), it.size,
                           {{it.kernel_ns.value_or(now_ns), now_ns},
                            routers_passed(it.hop_limit),
                            interface_index_ != 0 && it.interface_index != interface_index_});
      }
      if (batch.size() < room.size()) return;
    }
  }

  Poller& poller_;
  UdpSocket listener_;
  SourceSockets sources_;
  unsigned interface_index_;
  TransportInfo info_;
  uint32_t drops_ = 0;
};

}  // namespace

Result<std::unique_ptr<Transport>> open_udp(const NicChoice& choice, Poller& poller) {
  auto listener = UdpSocket::open(choice.address, choice.udp_port);
  FABRICSCOPE_TRY(listener);
  listener->enlarge_receive_queue(kReceiveQueueBytes);
  FABRICSCOPE_TRY(poller.watch(listener->fd()));
  return std::make_unique<UdpTransport>(choice, poller, std::move(*listener));
}

}  // namespace fabricscope::agent
