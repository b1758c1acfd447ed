#include "agent/delivery/backoff.h"

#include <algorithm>

namespace fabricscope::agent {
namespace {

constexpr Duration kFirstWindow = 250ms;
constexpr Duration kSmallFleetWindow = 4s;

}  // namespace

Duration Backoff::between(Duration least, Duration most) {
  return Duration(std::uniform_int_distribution(least.count(), most.count())(random_));
}

// Half the spread, since the collector keeps a stopped agent's flows for only 20 s.
Duration Backoff::at_start() { return between({}, std::max(spread() / 2, kFirstWindow)); }

Duration Backoff::after_failure(Time now, Turn turn) {
  const bool is_first = !failing_since_;
  const Time since = failing_since_.emplace(failing_since_.value_or(now));
  // A fleet of unknown size may be the reason that the collector does not answer.
  const Duration widest =
      agents_ > 0 ? kSmallFleetWindow : std::clamp((now - since) / 2, kSmallFleetWindow, kLongest);
  window_ = is_first ? kFirstWindow : std::min(window_ * 2, widest);
  const Duration window = std::max(window_, spread());
  // The whole fleet loses its connections in the same moment, so the first wait takes all the
  // window.
  return between(is_first ? Duration() : window / 2, window) +
         (turn == Turn::kSecond ? spread() : Duration());
}

Duration Backoff::after_being_put_off(Duration asked) {
  const Duration least = std::clamp(asked, kFirstWindow, kLongest);
  return between(least, least + least / 4);
}

}  // namespace fabricscope::agent
