#include "agent/transport/completion_queue.h"

#include <fcntl.h>

#include <array>

namespace fabricscope::agent {
namespace {

constexpr int kSolicitedOnly = 1;

// In two parts, since ticks times a million does not fit in 64 bits.
int64_t ticks_to_ns(uint64_t ticks, uint64_t khz) {
  return static_cast<int64_t>((ticks / khz * 1'000'000 + ticks % khz * 1'000'000 / khz) &
                              ((uint64_t{1} << 62) - 1));
}

}  // namespace

Result<> set_non_blocking(int fd) {
  if (::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK) != 0) {
    return fail("cannot make a descriptor non-blocking: {}", errno_text());
  }
  return {};
}

Result<CompletionQueue> CompletionQueue::create(ibv_context* context, uint32_t depth) {
  CompletionQueue made;
  made.channel_.reset(ibv_create_comp_channel(context));
  if (!made.channel_) return fail("cannot create a completion channel: {}", errno_text());
  FABRICSCOPE_TRY(set_non_blocking(made.fd()));

  ibv_device_attr_ex device{};
  if (ibv_query_device_ex(context, nullptr, &device) == 0 && device.hca_core_clock != 0 &&
      device.completion_timestamp_mask != 0) {
    ibv_cq_init_attr_ex attributes{
        .cqe = depth,
        .channel = made.channel_.get(),
        .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP};
    made.stamped_ = ibv_create_cq_ex(context, &attributes);
    made.clock_khz_ = device.hca_core_clock;
  }
  made.queue_.reset(made.stamped_ != nullptr ? ibv_cq_ex_to_cq(made.stamped_)
                                             : ibv_create_cq(context, static_cast<int>(depth),
                                                             nullptr, made.channel_.get(), 0));
  if (!made.queue_) return fail("cannot create a completion queue: {}", errno_text());
  FABRICSCOPE_TRY(made.rearm());
  return made;
}

Result<> CompletionQueue::rearm() {
  ibv_cq* notified = nullptr;
  void* unused = nullptr;
  if (ibv_get_cq_event(channel_.get(), &notified, &unused) == 0) ibv_ack_cq_events(notified, 1);
  if (const int error = ibv_req_notify_cq(get(), kSolicitedOnly)) {
    return fail("cannot arm the completion queue: {}", errno_text(error));
  }
  return {};
}

Result<> CompletionQueue::drain(std::vector<Completion>& completions) {
  completions.clear();
  if (stamped_ != nullptr) return drain_stamped(completions);
  std::array<ibv_wc, 16> batch{};
  for (;;) {
    const int count = ibv_poll_cq(get(), static_cast<int>(batch.size()), batch.data());
    if (count < 0) return fail("the completion queue failed");
    for (int i = 0; i < count; ++i) {
      completions.push_back({batch[i].wr_id, batch[i].status, batch[i].byte_len});
    }
    if (count < std::ssize(batch)) return {};
  }
}

Result<> CompletionQueue::drain_stamped(std::vector<Completion>& completions) {
  ibv_poll_cq_attr attributes{};
  int status = ibv_start_poll(stamped_, &attributes);
  if (status == 0) {
    for (; status == 0; status = ibv_next_poll(stamped_)) {
      Completion& completion =
          completions.emplace_back(Completion{stamped_->wr_id, stamped_->status});
      // A failed completion has no other valid field.
      if (completion.status != IBV_WC_SUCCESS) continue;
      completion.bytes = ibv_wc_read_byte_len(stamped_);
      completion.nic_ns = ticks_to_ns(ibv_wc_read_completion_ts(stamped_), clock_khz_);
    }
    ibv_end_poll(stamped_);
  }
  if (status != ENOENT) return fail("the completion queue failed: {}", errno_text(status));
  return {};
}

}  // namespace fabricscope::agent
