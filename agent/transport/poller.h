#pragma once

#include <vector>

#include "common/base/files.h"
#include "common/base/time.h"

namespace fabricscope::agent {

// One epoll set for every transport, so that a wake-up costs one call however many NICs there are.
class Poller {
 public:
  struct Ready {
    int fd;
    uint32_t label;
    bool readable;
    bool error;  // for a socket: its error queue holds something
  };

  // Throws when the process is out of descriptors.
  Poller();

  // Lasts until the descriptor is closed. The label comes back with each event.
  Result<> watch(int fd, uint32_t label = 0);
  // Never 0, and not the same again for the next 65,534 calls.
  uint16_t next_owner() { return ++owner_ == 0 ? ++owner_ : owner_; }
  // Ends a `wait` early, from any thread.
  void interrupt();

  // Only the probing thread calls these two.
  void wait(Duration limit);
  const std::vector<Ready>& ready() const { return ready_; }

 private:
  Descriptor epoll_;
  Descriptor interruption_;
  std::vector<Ready> ready_;
  uint16_t owner_ = 0;
};

}  // namespace fabricscope::agent
