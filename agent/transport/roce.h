#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "agent/probe/packet.h"

// What RoCEv2 and its drivers do on the wire.
namespace fabricscope::agent::roce {

inline constexpr uint16_t kUdpPort = 4791;
inline constexpr uint16_t kFirstPort = 0xC000;
// Only datagrams with the receiver's key are delivered. Keys with the top bit set are privileged.
inline constexpr uint32_t kQueueKey = 0x46534350;  // "FSCP"
// The base and datagram transport headers, between UDP and the payload.
inline constexpr size_t kTransportHeaderBytes = 12 + 8;

// Every receive buffer starts with room for a routing header.
inline constexpr uint32_t kRoutingHeaderBytes = 40;

// That room holds a datagram's IPv6 header, or 20 undefined bytes and its IPv4 header.
constexpr uint8_t hop_limit_in(std::span<const uint8_t, kRoutingHeaderBytes> header, bool is_v4) {
  return is_v4 ? header[20 + 8] : header[7];
}

// How a driver picks the UDP source port of a datagram.
constexpr wire::SourcePorts::Rule source_port_rule(std::string_view driver) {
  if (driver.starts_with("mlx5_core") || driver == "hns3")
    return wire::SourcePorts::RULE_FLOW_LABEL;
  if (driver == "rxe") return wire::SourcePorts::RULE_QUEUE_PAIR;
  return wire::SourcePorts::RULE_UNKNOWN;
}

// A flow label that gives `port`. Label 0 would mean "choose for me", so the first port takes one
// whose high bits cancel its low bit.
constexpr uint32_t flow_label_for(uint16_t port) {
  return port == kFirstPort ? 0x4001 : port & 0x3FFFU;
}

// Soft-RoCE hashes the number of the sending queue pair.
constexpr uint16_t soft_roce_port(uint32_t queue_pair) {
  return static_cast<uint16_t>(kFirstPort + ((queue_pair * 0x61C88647U) >> 18));
}

// A UDP payload that a switch cannot tell from a datagram between two queue pairs. It has no valid
// checksum, so it must expire before it reaches a NIC.
inline std::array<uint8_t, kTransportHeaderBytes + kHeaderBytes> look_alike(uint32_t from,
                                                                            uint32_t to,
                                                                            const Header& header) {
  constexpr uint32_t kSendOnlyDefaultPartition = 0x6400FFFF;
  const std::array<uint32_t, 5> words = {kSendOnlyDefaultPartition, to, 0, kQueueKey, from};
  std::array<uint8_t, kTransportHeaderBytes + kHeaderBytes> payload{};
  for (size_t i = 0; i < kTransportHeaderBytes; ++i) {
    payload[i] = static_cast<uint8_t>(words[i / 4] >> (24 - 8 * (i % 4)));
  }
  std::copy(header.begin(), header.end(), payload.begin() + kTransportHeaderBytes);
  return payload;
}

}  // namespace fabricscope::agent::roce
