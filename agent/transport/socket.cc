#include "agent/transport/socket.h"

// clang-format off: errqueue.h needs timespec
#include <linux/errqueue.h>

#include <ctime>
// clang-format on
#include <linux/net_tstamp.h>
#include <linux/sock_diag.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <cstring>

#include "agent/probe/transport.h"

namespace fabricscope::agent {
namespace {

constexpr std::array<uint8_t, kMaxPayloadBytes> kZeros{};

struct SocketAddress {
  union {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6{};
  };
  socklen_t length = sizeof v6;

  SocketAddress() = default;
  SocketAddress(const IpAddress& address, uint16_t port) {
    if (address.is_v4()) {
      v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
      std::memcpy(&v4.sin_addr, &address.octets[12], sizeof v4.sin_addr);
      length = sizeof v4;
    } else {
      v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
      std::memcpy(&v6.sin6_addr, address.octets.data(), sizeof v6.sin6_addr);
    }
  }
};

struct Option {
  int level;
  int name;
  int value;
};

int64_t to_ns(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

template <class T>
T content_of(const cmsghdr* control) {
  T value{};
  std::memcpy(&value, CMSG_DATA(control), std::min(sizeof value, control->cmsg_len - CMSG_LEN(0)));
  return value;
}

std::optional<IpAddress> expired_at(const cmsghdr* control) {
  struct Report {
    sock_extended_err error;
    sockaddr_in6 offender;
  };
  const auto [error, offender] = content_of<Report>(control);
  const bool expired =
      (error.ee_origin == SO_EE_ORIGIN_ICMP && error.ee_type == ICMP_TIME_EXCEEDED) ||
      (error.ee_origin == SO_EE_ORIGIN_ICMP6 && error.ee_type == ICMP6_TIME_EXCEEDED);
  return expired ? address_of(reinterpret_cast<const sockaddr*>(&offender)) : std::nullopt;
}

void read_ip_control(const cmsghdr* control, Datagram& datagram) {
  const auto is = [&](int level, int type) {
    return control->cmsg_level == level && control->cmsg_type == type;
  };
  if (is(IPPROTO_IP, IP_RECVERR) || is(IPPROTO_IPV6, IPV6_RECVERR)) {
    datagram.expired_at = expired_at(control);
  } else if (is(IPPROTO_IP, IP_TTL) || is(IPPROTO_IPV6, IPV6_HOPLIMIT)) {
    datagram.hop_limit = content_of<int>(control);
  } else if (is(IPPROTO_IP, IP_PKTINFO)) {
    datagram.interface_index = static_cast<unsigned>(content_of<in_pktinfo>(control).ipi_ifindex);
  } else if (is(IPPROTO_IPV6, IPV6_PKTINFO)) {
    datagram.interface_index = content_of<in6_pktinfo>(control).ipi6_ifindex;
  }
}

// What the kernel writes beside a datagram's bytes.
class Envelope {
 public:
  msghdr header_for(Datagram& datagram) {
    part_ = {datagram.start.data(), datagram.start.size()};
    return {&peer_.any, peer_.length, &part_, 1, controls_.data(), controls_.size(), 0};
  }

  void open(msghdr& header, size_t size, Datagram& datagram) const {
    datagram = {.start = datagram.start,
                .size = size,
                .peer = address_of(&peer_.any).value_or(IpAddress{})};
    for (cmsghdr* control = CMSG_FIRSTHDR(&header); control != nullptr;
         control = CMSG_NXTHDR(&header, control)) {
      if (control->cmsg_level != SOL_SOCKET) {
        read_ip_control(control, datagram);
      } else if (control->cmsg_type == SO_TIMESTAMPING) {
        // The software stamp is the first of three.
        if (const int64_t ns = to_ns(content_of<timespec>(control))) datagram.kernel_ns = ns;
      } else if (control->cmsg_type == SO_RXQ_OVFL) {
        datagram.drops = content_of<uint32_t>(control);
      }
    }
  }

 private:
  SocketAddress peer_;
  iovec part_{};
  alignas(cmsghdr) std::array<char, 384> controls_;  // not zeroed: only what is filled is read
};

}  // namespace

int64_t realtime_ns() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  return to_ns(now);
}

std::optional<IpAddress> address_of(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  const auto* bytes = reinterpret_cast<const char*>(address);
  if (address->sa_family == AF_INET) {
    return IpAddress::from_bytes({bytes + offsetof(sockaddr_in, sin_addr), 4});
  }
  if (address->sa_family == AF_INET6) {
    return IpAddress::from_bytes({bytes + offsetof(sockaddr_in6, sin6_addr), 16});
  }
  return std::nullopt;
}

Result<UdpSocket> UdpSocket::open(const IpAddress& address, uint16_t port,
                                  const std::string& interface) {
  const SocketAddress local(address, port);
  Descriptor fd(::socket(local.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return fail("cannot open a UDP socket: {}", errno_text());

  std::vector<Option> options = {{SOL_SOCKET, SO_RXQ_OVFL, 1},
                                 {SOL_SOCKET, SO_TIMESTAMPING,
                                  SOF_TIMESTAMPING_SOFTWARE | SOF_TIMESTAMPING_RX_SOFTWARE |
                                      SOF_TIMESTAMPING_TX_SOFTWARE | SOF_TIMESTAMPING_OPT_TSONLY}};
  if (address.is_v4()) {
    options.insert(options.end(), {{IPPROTO_IP, IP_RECVERR, 1},
                                   {IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE},
                                   {IPPROTO_IP, IP_TTL, kFullHopLimit},
                                   {IPPROTO_IP, IP_RECVTTL, 1},
                                   {IPPROTO_IP, IP_PKTINFO, 1}});
  } else {
    // The kernel's own flow label differs between sockets, and switches may hash it.
    options.insert(options.end(), {{IPPROTO_IPV6, IPV6_RECVERR, 1},
                                   {IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE},
                                   {IPPROTO_IPV6, IPV6_AUTOFLOWLABEL, 0},
                                   {IPPROTO_IPV6, IPV6_UNICAST_HOPS, kFullHopLimit},
                                   {IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 1},
                                   {IPPROTO_IPV6, IPV6_RECVPKTINFO, 1}});
  }
  for (const Option& option : options) {
    if (::setsockopt(fd.get(), option.level, option.name, &option.value, sizeof option.value) !=
        0) {
      return fail("cannot set option {} of a UDP socket: {}", option.name, errno_text());
    }
  }
  if (!interface.empty() && ::setsockopt(fd.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.data(),
                                         static_cast<socklen_t>(interface.size())) != 0) {
    const char* remedy =
        errno == EPERM
            ? "; before Linux 5.7 that takes CAP_NET_RAW, which the drop-in old-kernel.conf gives"
            : "";
    return fail("cannot bind a socket to {}: {}{}", interface, errno_text(), remedy);
  }
  if (::bind(fd.get(), &local.any, local.length) != 0) {
    return fail("cannot bind UDP port {} on {}: {}", port, address.text(), errno_text());
  }
  return UdpSocket(std::move(fd));
}

uint16_t UdpSocket::port() const {
  SocketAddress local;
  ::getsockname(fd(), &local.any, &local.length);
  return ntohs(local.any.sa_family == AF_INET ? local.v4.sin_port : local.v6.sin6_port);
}

void UdpSocket::enlarge_receive_queue(int bytes) {
  ::setsockopt(fd(), SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes);
}

uint32_t UdpSocket::drops() const {
  std::array<uint32_t, SK_MEMINFO_VARS> memory{};
  socklen_t size = sizeof memory;
  ::getsockopt(fd(), SOL_SOCKET, SO_MEMINFO, memory.data(), &size);
  return memory[SK_MEMINFO_DROPS];
}

int UdpSocket::send(const Message& message) {
  if (message.size > kZeros.size()) return EMSGSIZE;
  SocketAddress to(message.to, message.port);
  // iovec has no const, but sendmsg only reads.
  std::array<iovec, 2> parts = {
      {{const_cast<uint8_t*>(message.start.data()), message.start.size()},
       {const_cast<uint8_t*>(kZeros.data()), message.size - message.start.size()}}};
  alignas(cmsghdr) std::array<char, 3 * CMSG_SPACE(sizeof(int))> controls{};
  msghdr header{&to.any, to.length, parts.data(), parts.size(), controls.data(), 0, 0};
  const auto add = [&](const Option& option) {
    auto* control = reinterpret_cast<cmsghdr*>(&controls[header.msg_controllen]);
    control->cmsg_len = CMSG_LEN(sizeof option.value);
    control->cmsg_level = option.level;
    control->cmsg_type = option.name;
    std::memcpy(CMSG_DATA(control), &option.value, sizeof option.value);
    header.msg_controllen += CMSG_SPACE(sizeof option.value);
  };
  const bool v4 = message.to.is_v4();
  const int level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
  add({level, v4 ? IP_TOS : IPV6_TCLASS, message.traffic_class});
  if (message.hop_limit != 0) add({level, v4 ? IP_TTL : IPV6_HOPLIMIT, message.hop_limit});
  // Stamping is the default, because the kernel allocates for more than one control message.
  if (!message.stamp) add({SOL_SOCKET, SO_TIMESTAMPING, 0});

  // An ICMP error about an earlier packet fails the next call, once.
  for (int attempt = 0; attempt < 2; ++attempt) {
    // ENOBUFS is a drop in the port's own transmit queue: loss on its link, like any other port's.
    if (::sendmsg(fd(), &header, 0) >= 0 || errno == ENOBUFS) return 0;
  }
  return errno;
}

std::optional<Datagram> UdpSocket::read(int flags) {
  Datagram datagram;
  Envelope envelope;
  msghdr header = envelope.header_for(datagram);
  const ssize_t size = ::recvmsg(fd(), &header, flags | MSG_TRUNC);
  if (size < 0) return std::nullopt;
  envelope.open(header, static_cast<size_t>(size), datagram);
  return datagram;
}

std::span<const Datagram> UdpSocket::receive(Batch& room) {
  std::array<Envelope, std::tuple_size_v<Batch>> envelopes;
  std::array<mmsghdr, std::tuple_size_v<Batch>> headers{};
  for (size_t at = 0; at < room.size(); ++at)
    headers[at].msg_hdr = envelopes[at].header_for(room[at]);
  const auto count = static_cast<size_t>(
      std::max(0, ::recvmmsg(fd(), headers.data(), headers.size(), MSG_TRUNC, nullptr)));
  for (size_t at = 0; at < count; ++at)
    envelopes[at].open(headers[at].msg_hdr, headers[at].msg_len, room[at]);
  return std::span(room).first(count);
}

}  // namespace fabricscope::agent
