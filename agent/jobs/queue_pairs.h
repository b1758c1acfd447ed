#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace fabricscope::agent {

struct ConnectedQueuePair {
  std::string device;
  uint32_t port = 0;
  uint32_t pid = 0;  // of the process, whichever of its threads made the queue pair
  uint32_t number = 0;
  uint32_t peer_number = 0;
};

// The RC and UC queue pairs that are ready to receive or send, of the processes that are visible
// from this PID namespace. Empty on a host without RDMA. It blocks, since the kernel may put a
// question to the NIC's firmware for each queue pair.
Result<std::vector<ConnectedQueuePair>> list_connected_queue_pairs();

// Those in one message of the kernel's list.
std::vector<ConnectedQueuePair> parse_connected_queue_pairs(std::string_view attributes);

}  // namespace fabricscope::agent
