#pragma once

#include <optional>
#include <span>
#include <string>

#include "agent/probe/packet.h"

namespace fabricscope::agent {

// When a packet left or arrived. Only differences between stamps of one transport mean anything.
struct Stamp {
  int64_t wire_ns = 0;  // as near the wire as the transport can tell
  int64_t host_ns = 0;  // when the agent handed it over, or picked it up
};

// What probes and answers start with, wherever a transport can choose.
inline constexpr uint8_t kFullHopLimit = 64;

// How many routers a packet has passed that arrives with `hop_limit`. Where the sender's kernel
// chooses the start, it is 64, 128 or 255 unless an administrator has changed it. That shows as a
// longer path than any fabric has, and gives nothing.
constexpr std::optional<uint8_t> routers_passed(int hop_limit) {
  constexpr int kMostRouters = 16;
  for (const int start : {64, 128, 255}) {
    if (hop_limit <= start && hop_limit >= start - kMostRouters)
      return static_cast<uint8_t>(start - hop_limit);
  }
  return std::nullopt;
}

struct Arrival {
  Stamp stamp;
  std::optional<uint8_t> routers;  // that the packet passed; never known on InfiniBand
  bool by_another_nic = false;     // of this host, as Linux allows
};

// Names a packet in the event that says when it left.
struct SendTag {
  PacketKind kind = PacketKind::kProbe;
  FlowId flow{};
  uint32_t sequence = 0;
  bool scout = false;
};

struct Outgoing {
  Header header{};
  uint16_t size = kHeaderBytes;
  Endpoint to;
  uint16_t source_port = 0;  // any port is used when this one is 0, or cannot be had
  uint8_t traffic_class = 0;
  uint8_t hop_limit = 0;  // 0 for no limit
  SendTag tag;
};

struct SendOutcome {
  enum Status : uint8_t {
    kSent,
    kNotYet,      // the way to the peer is still being looked up, or the send queue is full
    kUnresolved,  // that lookup failed, as it does when ARP cannot cross the cable
    kUnroutable,  // this host has no route to the peer
    kRefused,     // by this host's NIC or network stack
  };
  Status status = kSent;
  std::string cause;
};

// A switch's word that a hop-limited packet expired there.
struct HopReply {
  IpAddress from;
  uint16_t source_port = 0;
  IpAddress destination;
  std::span<const uint8_t> quote;  // the start of our packet; many switches quote none of it
};

class TransportEvents {
 public:
  virtual ~TransportEvents() = default;

  // May come again for the same packet, with a better stamp.
  virtual void on_sent(const SendTag& tag, Stamp stamp) = 0;
  virtual void on_send_failed(const SendTag& tag, const std::string& cause) = 0;
  // `start` holds the first bytes of a packet of `size` bytes.
  virtual void on_received(std::span<const uint8_t> start, size_t size, const Arrival& arrival) = 0;
  virtual void on_hop(const HopReply& reply) = 0;
  // The receive queue may have dropped packets. Comes before any packet that arrived afterwards.
  virtual void on_overrun() = 0;
  // The transport must be closed, for instance because its port or its GID changed.
  virtual void on_broken(const std::string& cause) = 0;
};

struct TransportInfo {
  Endpoint endpoint;
  wire::SourcePorts source_ports;
  uint16_t max_payload_bytes = 0;
  wire::NicReport::Timestamps timestamps = wire::NicReport::TIMESTAMPS_USER;
};

// One NIC's way of moving packets. No call waits for the network.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual const TransportInfo& info() const = 0;
  // Whether packets can leave from this source port.
  virtual bool claim(uint16_t source_port) = 0;
  virtual SendOutcome send(const Outgoing& packet) = 0;
  // Delivers what has happened since the last call. `events` may call `send`.
  virtual void poll(TransportEvents& events) = 0;
};

}  // namespace fabricscope::agent
