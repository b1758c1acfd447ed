#pragma once

#include <list>
#include <random>
#include <string>

#include <boost/asio/steady_timer.hpp>

#include "common/base/result.h"
#include "common/base/time.h"
#include "common/http/async.h"

namespace fabricscope {

// Runs `task` on the loop. An exception that leaves it ends the loop, and so the program.
void spawn(asio::io_context& io, Task<> task);

Task<> sleep_for(Duration duration);

// Wakes the coroutines that are waiting for something to happen. It keeps no memory of a
// notification, so check the condition first.
class Signal {
 public:
  // Returns at the next notification, or after `limit`.
  Task<> wait(Duration limit);
  void notify();

 private:
  std::shared_ptr<std::list<asio::steady_timer*>> waiting_ =
      std::make_shared<std::list<asio::steady_timer*>>();
};

// Paces the retries of something that may fail for a long time, and logs each change of cause
// rather than each attempt.
class Retry {
 public:
  // `what` completes "cannot ...".
  explicit Retry(std::string what) : what_(std::move(what)) {}

  // Returns how long to wait. The jitter keeps a fleet from returning all at once.
  Duration failed(const std::string& cause);
  void succeeded();

  // "cannot WHAT: cause" while failing, otherwise empty.
  const std::string& problem() const { return problem_; }

 private:
  std::string what_;
  std::string problem_;
  Duration delay_{};
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace fabricscope
