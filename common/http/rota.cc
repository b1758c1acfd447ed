#include "common/http/rota.h"

#include <numeric>

namespace fabricscope::http {

Rota::Rota(size_t servers, uint32_t seed) : random_(seed), order_(servers) {
  std::iota(order_.begin(), order_.end(), 0);
  std::shuffle(order_.begin(), order_.end(), random_);
}

void Rota::begin_call(Time now) {
  if (keeps_home_ && now >= returns_at_) position_ = 0;
}

void Rota::move_on(Time now) {
  if (position_ == 0) returns_at_ = now + kAwayFor + up_to(kAwayFor);
  position_ = (position_ + 1) % order_.size();
}

Duration Rota::jitter(Duration limit) { return up_to(std::min<Duration>(limit / 20, 1s)); }

Duration Rota::up_to(Duration most) {
  return Duration(std::uniform_int_distribution<Duration::rep>(0, most.count())(random_));
}

}  // namespace fabricscope::http
