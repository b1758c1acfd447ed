#pragma once

#include <future>
#include <map>

#include "agent/probe/transport.h"
#include "agent/transport/verbs_handles.h"
#include "common/base/result.h"

namespace fabricscope::agent {

// Caches the address handles of one port. On RoCE, making one waits up to a second for the next
// hop's MAC address, so it is done on another thread: a dead gateway must not stall the probes.
class AddressHandles {
 public:
  enum class Kind : uint8_t { kRoce, kInfiniBand, kInfiniBandWithRoutingHeader };

  struct Key {
    IpAddress address;
    uint16_t lid = 0;
    uint32_t flow_label = 0;
    uint8_t traffic_class = 0;  // on InfiniBand, the service level
    uint8_t hop_limit = 0;

    auto operator<=>(const Key&) const = default;
  };

  AddressHandles(ibv_pd* domain, uint8_t port, uint8_t gid_index, Kind kind)
      : domain_(domain), port_(port), gid_index_(gid_index), kind_(kind) {}

  // The handle lives for many seconds after its last use, longer than any send takes.
  tl::expected<ibv_ah*, SendOutcome> find(const Key& key);

 private:
  using Made = tl::expected<Verbs<ibv_ah>, SendOutcome>;
  using Clock = std::chrono::steady_clock;

  struct Entry {
    std::future<Made> making;
    Made handle;
    Clock::time_point made_at;
    Clock::time_point used_at;

    // Whether `handle` is final.
    bool collect(Clock::duration patience);
  };

  Made make(const Key& key) const;
  void sweep(Clock::time_point now);

  ibv_pd* domain_;
  uint8_t port_;
  uint8_t gid_index_;
  Kind kind_;
  std::map<Key, Entry> entries_;
  Clock::time_point swept_at_;
};

}  // namespace fabricscope::agent
