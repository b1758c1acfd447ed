#include "agent/transport/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

namespace fabricscope::agent {

Poller::Poller()
    : epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      interruption_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!epoll_ || !interruption_ || !watch(interruption_.get())) {
    throw std::system_error(errno, std::generic_category(), "cannot create an epoll set");
  }
}

Result<> Poller::watch(int fd, uint32_t label) {
  epoll_event event{.events = EPOLLIN,
                    .data = {.u64 = uint64_t{label} << 32 | static_cast<uint32_t>(fd)}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) {
    return fail("cannot watch a descriptor: {}", errno_text());
  }
  return {};
}

void Poller::interrupt() { ::eventfd_write(interruption_.get(), 1); }

void Poller::wait(Duration limit) {
  std::array<epoll_event, 256> events;  // not zeroed: only what epoll_wait fills is read
  const auto limit_ms = std::chrono::ceil<std::chrono::milliseconds>(std::max(limit, Duration()));
  const int count = ::epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()),
                                 static_cast<int>(limit_ms.count()));
  ready_.clear();
  for (int i = 0; i < count; ++i) {
    const epoll_event& event = events[i];
    const auto fd = static_cast<int>(static_cast<uint32_t>(event.data.u64));
    if (fd == interruption_.get()) {
      eventfd_t ignored = 0;
      ::eventfd_read(fd, &ignored);
    } else {
      ready_.push_back({fd, static_cast<uint32_t>(event.data.u64 >> 32),
                        (event.events & EPOLLIN) != 0, (event.events & EPOLLERR) != 0});
    }
  }
}

}  // namespace fabricscope::agent
