#pragma once

#include <optional>
#include <vector>

#include "agent/transport/verbs_handles.h"
#include "common/base/result.h"

namespace fabricscope::agent {

struct Completion {
  uint64_t id = 0;
  ibv_wc_status status = IBV_WC_SUCCESS;
  uint32_t bytes = 0;
  std::optional<int64_t> nic_ns;
};

// Makes a verbs descriptor safe to read when it has nothing to give.
Result<> set_non_blocking(int fd);

// A completion queue with the NIC's timestamps where it has them. Only solicited packets and errors
// make `fd` readable: a send's completion can wait for the next look, which saves a wake-up.
class CompletionQueue {
 public:
  static Result<CompletionQueue> create(ibv_context* context, uint32_t depth);

  ibv_cq* get() const { return queue_.get(); }
  int fd() const { return channel_->fd; }
  bool has_timestamps() const { return stamped_ != nullptr; }

  // Call when `fd` is readable, before `drain`.
  Result<> rearm();
  // Replaces `completions` with all that is in the queue.
  Result<> drain(std::vector<Completion>& completions);

 private:
  Result<> drain_stamped(std::vector<Completion>& completions);

  Verbs<ibv_comp_channel> channel_;
  Verbs<ibv_cq> queue_;
  ibv_cq_ex* stamped_ = nullptr;  // the same queue
  uint64_t clock_khz_ = 0;
};

}  // namespace fabricscope::agent
