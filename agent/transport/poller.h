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
    bool readable;
    bool error;  // for a socket: its error queue holds something
  };

  // Throws when the process is out of descriptors.
  Poller();

  // Lasts until the descriptor is closed.
  Result<> watch(int fd);
  // Ends a `wait` early, from any thread.
  void interrupt();

  // Only the probing thread calls these two.
  void wait(Duration limit);
  const std::vector<Ready>& ready() const { return ready_; }

 private:
  Descriptor epoll_;
  Descriptor interruption_;
  std::vector<Ready> ready_;
};

}  // namespace fabricscope::agent
