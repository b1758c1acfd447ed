#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include "common/base/time.h"

namespace fabricscope::http {

// Which of several servers a client asks. Each client has an order of its own, so that a fleet
// spreads evenly, and so do the clients of a server that has failed.
class Rota {
 public:
  // And up to as long again. A home that hangs costs one call's limit each time.
  static constexpr Duration kAwayFor = 30s;

  Rota(size_t servers, uint32_t seed);

  size_t current() const { return order_[position_]; }
  // From now on it tries the first of its order again once it has been away for a while.
  void keep_home() { keeps_home_ = true; }
  bool keeps_home() const { return keeps_home_; }
  void begin_call(Time now);
  // The current one has failed.
  void move_on(Time now);
  // How long to wait before asking the next, in a call with this limit.
  Duration jitter(Duration limit);

 private:
  Duration up_to(Duration most);

  std::mt19937 random_;
  std::vector<size_t> order_;
  size_t position_ = 0;
  bool keeps_home_ = false;
  Time returns_at_;
};

}  // namespace fabricscope::http
