#pragma once

#include <algorithm>
#include <optional>

#include "agent/counters/source.h"

namespace fabricscope::agent {

// When to survey a device: at once when its ports have changed, and then after gaps that double up
// to a minute, since a neighbour may take 30 s to announce itself.
class SurveySchedule {
 public:
  using Moment = Source::Clock::time_point;
  static constexpr Duration kLongestGap = 1min;

  // Call at each reading. `ports` is any number that changes with the state of a port.
  void observe(uint64_t ports) {
    if (ports_ && ports != *ports_) surveyed_at_.reset();
    ports_ = ports;
  }

  // Whether one is due, in which case it is taken as made.
  bool start(Moment now) {
    if (surveyed_at_) {
      const auto gap = std::min<Moment::duration>(kLongestGap, *surveyed_at_ - changed_at_);
      // Readings are not exactly an interval apart.
      if (now - *surveyed_at_ < gap * 9 / 10) return false;
    } else {
      changed_at_ = now;
    }
    surveyed_at_ = now;
    return true;
  }

 private:
  std::optional<uint64_t> ports_;
  Moment changed_at_;
  std::optional<Moment> surveyed_at_;
};

// One of the tables that a survey is made from. While it cannot be read there is no survey, which
// would seem to say that the table is empty, until it has failed for long enough to be gone.
class SurveyTable {
 public:
  void succeeded(bool has_rows) {
    had_rows_ = has_rows;
    failing_since_.reset();
  }

  // Returns whether to go on without it.
  bool failed(SurveySchedule::Moment now) {
    constexpr Duration kIfItHadRows = 5min;
    constexpr Duration kOtherwise = 30s;
    const auto since = failing_since_.value_or(now);
    failing_since_ = since;
    return now - since >= (had_rows_ ? kIfItHadRows : kOtherwise);
  }

  // The same, when the device says that it has no such table, as it also does while the program
  // that serves it restarts.
  bool missing(SurveySchedule::Moment now) { return !had_rows_ || failed(now); }

 private:
  bool had_rows_ = false;
  std::optional<SurveySchedule::Moment> failing_since_;
};

}  // namespace fabricscope::agent
