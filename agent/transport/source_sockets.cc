#include "agent/transport/source_sockets.h"

namespace fabricscope::agent {
namespace {

constexpr Duration kSweepInterval = 30s;
constexpr int kPollsPerSweep = 32;

SendOutcome outcome_of(int error) {
  // The socket's buffer is full of packets that wait for ARP, or of answers owed after a stall.
  if (error == EAGAIN) return {SendOutcome::kNotYet};
  const bool unroutable = error == ENETUNREACH || error == EHOSTUNREACH;
  return {unroutable ? SendOutcome::kUnroutable : SendOutcome::kRefused, errno_text(error)};
}

}  // namespace

SourceSockets::SourceSockets(Poller& poller, const IpAddress& address, std::string interface,
                             size_t quote_offset)
    : poller_(poller),
      address_(address),
      interface_(std::move(interface)),
      quote_offset_(quote_offset) {}

SourceSockets::Source& SourceSockets::source(uint16_t port) {
  if (const auto known = sources_.find(port); known != sources_.end()) {
    known->second.used = true;
    return known->second;
  }
  Result<UdpSocket> socket = UdpSocket::open(address_, port, interface_);
  if (socket) {
    if (const auto watched = poller_.watch(socket->fd(), uint32_t{owner_} << 16 | port); !watched)
      socket = fail(watched.error());
  }
  return sources_.emplace(port, Source{std::move(socket)}).first->second;
}

bool SourceSockets::claim(uint16_t port) { return source(port).socket.has_value(); }

SendOutcome SourceSockets::send(uint16_t port, UdpSocket::Message message,
                                std::optional<SendTag> tag) {
  const uint16_t used_port = claim(port) ? port : 0;
  Source& from = source(used_port);
  message.stamp = tag.has_value();
  const int64_t host_ns = realtime_ns();
  if (!from.socket) return {SendOutcome::kRefused, from.socket.error().message};
  if (const int error = from.socket->send(message)) return outcome_of(error);
  if (!tag) return {};
  Departure& departure = departures_.emplace_back(Departure{*tag, {host_ns, host_ns}});
  // The stamp is usually there already, and reading it now saves a turn of the loop.
  const auto entry = kernel_stamps_ ? from.socket->receive_error() : std::nullopt;
  if (entry && entry->expired_at) hops_.emplace_back(used_port, *entry);
  from.last = entry && take_stamp(*entry, departure) ? std::nullopt : std::optional(departure);
  return {};
}

bool SourceSockets::take_stamp(const Datagram& entry, Departure& departure) {
  if (entry.expired_at || entry.size != 0 || !entry.kernel_ns ||
      *entry.kernel_ns < departure.stamp.host_ns) {
    return false;
  }
  kernel_stamps_ = true;
  departure.stamp.wire_ns = *entry.kernel_ns;
  return true;
}

void SourceSockets::tell_hop(uint16_t port, const Datagram& entry, TransportEvents& events) const {
  if (!entry.expired_at) return;
  const auto quote = entry.bytes().subspan(std::min(quote_offset_, entry.bytes().size()));
  events.on_hop({*entry.expired_at, port, entry.peer, quote});
}

void SourceSockets::poll(TransportEvents& events) {
  // Our own reading of the clock stands until the kernel's comes, which on some drivers is never.
  for (const auto& [tag, stamp] : departures_) events.on_sent(tag, stamp);
  departures_.clear();
  for (const auto& [port, entry] : hops_) tell_hop(port, entry, events);
  hops_.clear();
  for (const Poller::Ready& ready : poller_.ready()) {
    if (ready.label >> 16 != owner_) continue;
    const auto found = sources_.find(static_cast<uint16_t>(ready.label));
    if (found != sources_.end() && found->second.socket && found->second.socket->fd() == ready.fd)
      drain(found->first, found->second, ready, events);
  }
  // Even a look at the clock shows, at this rate.
  if (++polls_ % kPollsPerSweep == 0) sweep();
}

void SourceSockets::drain(uint16_t port, Source& source, const Poller::Ready& ready,
                          TransportEvents& events) {
  // One entry is the usual case. If there are more, the socket stays ready.
  if (const auto entry = ready.error ? source.socket->receive_error() : std::nullopt) {
    if (auto last = source.last; last && take_stamp(*entry, *last)) {
      source.last.reset();
      events.on_sent(last->tag, last->stamp);
    }
    tell_hop(port, *entry, events);
  } else if (const auto stray = source.socket->receive()) {
    // Reading also clears an error that found no room in the queue.
    const int64_t now_ns = realtime_ns();
    events.on_received(stray->bytes(), stray->size, {.stamp = {now_ns, now_ns}});
  }
}

void SourceSockets::sweep() {
  const auto now = std::chrono::steady_clock::now();
  if (now - swept_at_ < kSweepInterval) return;
  swept_at_ = now;
  // A port that could not be had is tried afresh.
  boost::unordered::erase_if(sources_,
                             [](const auto& it) { return !it.second.used || !it.second.socket; });
  for (auto& [port, source] : sources_) source.used = false;
}

}  // namespace fabricscope::agent
