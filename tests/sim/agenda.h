#pragma once

#include <functional>
#include <map>

#include "common/base/time.h"

namespace fabricscope::sim {

// The simulation advances this far at a time, which is how often an agent looks for urgent news.
// Probes and impairments keep their exact times within a step; hosts change state between steps.
inline constexpr Duration kStep = 100ms;

// What is yet to happen, in order of time and then of entry.
class Agenda {
 public:
  // It is given the time that it was entered for.
  using Event = std::function<void(Time)>;

  void at(Time time, Event event) { events_.emplace(time, std::move(event)); }

  void run_before(Time limit) {
    while (!events_.empty() && events_.begin()->first < limit) {
      const auto entry = events_.extract(events_.begin());
      entry.mapped()(entry.key());
    }
  }

 private:
  std::multimap<Time, Event> events_;
};

}  // namespace fabricscope::sim
