#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <optional>
#include <span>

#include "common/base/files.h"
#include "common/base/ip_address.h"

namespace fabricscope::agent {

// The largest payload of any probe: that of the largest jumbo frame in use.
inline constexpr size_t kMaxPayloadBytes = 9216;

// The clock of the kernel's software timestamps.
int64_t realtime_ns();

std::optional<IpAddress> address_of(const sockaddr* address);

// A datagram, or an entry of a socket's error queue.
struct Datagram {
  std::array<uint8_t, 128> start{};
  size_t size = 0;  // of the whole, which may be more than `start` holds
  std::optional<int64_t> kernel_ns;
  // How many datagrams the socket had dropped when this one was queued.
  uint32_t drops = 0;
  int hop_limit = 0;             // that it arrived with
  unsigned interface_index = 0;  // that it arrived by
  // For "time exceeded" in the error queue: who said so, and where the packet was going.
  std::optional<IpAddress> expired_at;
  IpAddress peer;

  std::span<const uint8_t> bytes() const { return {start.data(), std::min(size, start.size())}; }
};

// A non-blocking UDP socket with kernel timestamps, whose packets are never fragmented.
class UdpSocket {
 public:
  struct Message {
    IpAddress to;
    uint16_t port = 0;
    std::span<const uint8_t> start;
    size_t size = 0;  // zeros follow `start`
    uint8_t traffic_class = 0;
    uint8_t hop_limit = 0;  // 0 for kFullHopLimit
    bool stamp = false;     // queue the time of sending on the error queue
  };

  // With an `interface`, packets leave by it whatever the routing table prefers.
  static Result<UdpSocket> open(const IpAddress& address, uint16_t port,
                                const std::string& interface = "");

  // Returns 0, or the error's number.
  [[nodiscard]] int send(const Message& message);
  // As far as the kernel's limit allows.
  void enlarge_receive_queue(int bytes);
  std::optional<Datagram> receive() { return read(0); }
  // In one call, which also finds the queue empty if they are fewer than there is room for.
  using Batch = std::array<Datagram, 4>;
  std::span<const Datagram> receive(Batch& room);
  std::optional<Datagram> receive_error() { return read(MSG_ERRQUEUE); }

  int fd() const { return fd_.get(); }
  uint16_t port() const;
  // Of the datagrams that have come for it, how many found its queue full.
  uint32_t drops() const;

 private:
  explicit UdpSocket(Descriptor fd) : fd_(std::move(fd)) {}
  std::optional<Datagram> read(int flags);

  Descriptor fd_;
};

}  // namespace fabricscope::agent
