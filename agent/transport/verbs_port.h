#pragma once

#include <optional>
#include <string>

#include "agent/nics/selection.h"
#include "agent/transport/verbs_handles.h"
#include "common/base/result.h"

namespace fabricscope::agent {

// One port of an open RDMA device, with a protection domain.
class VerbsPort {
 public:
  static Result<VerbsPort> open(const NicChoice& choice);

  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  uint16_t lid() const { return attributes_.lid; }
  // As a virtual function does, even within its own InfiniBand subnet.
  bool needs_routing_header() const { return (attributes_.flags & IBV_QPF_GRH_REQUIRED) != 0; }
  // A datagram must fit one packet.
  uint16_t mtu_bytes() const { return static_cast<uint16_t>(128 << attributes_.active_mtu); }

  // A datagram queue pair, ready to send, whose requests have up to two parts.
  Result<Verbs<ibv_qp>> create_queue_pair(ibv_cq* completions, uint32_t send_depth,
                                          uint32_t receive_depth) const;

  // Reads the device's events once `context()->async_fd` is readable. Returns why everything made
  // from this port must be released, if it must: a handle that is kept pins its old GID, and so
  // moves the index that a job relies on.
  std::optional<std::string> read_events();

 private:
  Verbs<ibv_context> context_;
  Verbs<ibv_pd> domain_;
  uint8_t number_ = 0;
  uint16_t partition_index_ = 0;
  ibv_port_attr attributes_{};
};

}  // namespace fabricscope::agent
