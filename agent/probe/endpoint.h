#pragma once

#include <cstdint>

#include "common/base/ip_address.h"
#include "proto/agent.pb.h"

namespace fabricscope {

// Where a NIC receives probes and answers.
struct Endpoint {
  IpAddress address;
  uint16_t udp_port = 0;    // UDP only
  uint32_t queue_pair = 0;  // verbs only
  uint16_t lid = 0;         // InfiniBand only
  uint64_t epoch = 0;       // grows each time the NIC is opened

  static Endpoint from_message(const wire::Endpoint& message) {
    return {IpAddress::from_bytes(message.address()).value_or(IpAddress{}),
            static_cast<uint16_t>(message.udp_port()), message.queue_pair(),
            static_cast<uint16_t>(message.lid()), message.epoch()};
  }

  wire::Endpoint to_message() const {
    wire::Endpoint message;
    message.set_address(address.bytes());
    message.set_udp_port(udp_port);
    message.set_queue_pair(queue_pair);
    message.set_lid(lid);
    message.set_epoch(epoch);
    return message;
  }

  bool operator==(const Endpoint&) const = default;
};

}  // namespace fabricscope
