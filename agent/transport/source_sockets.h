#pragma once

#include <string>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "agent/probe/transport.h"
#include "agent/transport/poller.h"
#include "agent/transport/socket.h"

namespace fabricscope::agent {

// Above Linux's default range of ephemeral ports, so that no job finds its port taken, and within
// the range that RoCEv2 uses.
inline constexpr uint16_t kFirstSourcePort = 61000;
inline constexpr uint16_t kLastSourcePort = 65535;

// The most that one poll reads from one queue, so that a flood cannot starve the other NICs.
inline constexpr size_t kMostReadsPerPoll = 256;

// A UDP socket for each source port in use on one NIC. The kernel hands such a socket every ICMP
// error that quotes its port, whoever sent the packet, so tracing needs no privilege.
class SourceSockets {
 public:
  // `quote_offset` is where our header starts in the UDP payload.
  SourceSockets(Poller& poller, const IpAddress& address, std::string interface,
                size_t quote_offset);

  // Port 0 is any port. The answer holds until the port has been idle for a while.
  bool claim(uint16_t port);
  // With a tag, `poll` tells when the packet left.
  SendOutcome send(uint16_t port, UdpSocket::Message message, std::optional<SendTag> tag);
  void poll(TransportEvents& events);

  // Whether the NIC's driver has been seen to stamp outgoing packets.
  bool kernel_stamps() const { return kernel_stamps_; }

 private:
  struct Departure {
    SendTag tag;
    Stamp stamp;
  };
  struct Source {
    Result<UdpSocket> socket;
    bool used = true;  // since the last sweep
    std::optional<Departure> last;
  };

  // Valid until the next call.
  Source& source(uint16_t port);
  bool take_stamp(const Datagram& entry, Departure& departure);
  void tell_hop(uint16_t port, const Datagram& entry, TransportEvents& events) const;
  void drain(uint16_t port, Source& source, const Poller::Ready& ready, TransportEvents& events);
  void sweep();

  Poller& poller_;
  IpAddress address_;
  std::string interface_;
  size_t quote_offset_;
  uint16_t owner_ = poller_.next_owner();  // with its port, a socket's label
  boost::unordered_flat_map<uint16_t, Source> sources_;
  std::vector<Departure> departures_;
  std::vector<std::pair<uint16_t, Datagram>> hops_;  // met while looking for a stamp; by port
  std::chrono::steady_clock::time_point swept_at_ = std::chrono::steady_clock::now();
  uint8_t polls_ = 0;
  bool kernel_stamps_ = false;
};

}  // namespace fabricscope::agent
