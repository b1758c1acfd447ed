#pragma once

#include <optional>
#include <string>

#include "analyzer/evidence/evidence.h"

namespace fabricscope::analyzer {

// Long enough for three readings, so trouble that is older than this has stopped.
inline constexpr Duration kOngoingWithin = 45s;

// Counts that are this far apart are not of one burst.
inline constexpr Duration kLongerThanABurst = 9s;

// One direction of a cable, as the counters at its two ends tell of it.
class LinkCounters {
 public:
  LinkCounters(const Evidence& evidence, LinkId link);

  // An end that has never been read has an empty history.
  const PortHistory& sender() const { return sender_; }
  const PortHistory& receiver() const { return receiver_; }

  // These take what either end knows.
  std::optional<double> speed_gbps() const;
  std::optional<double> gbps(Interval interval) const;
  std::optional<double> load(Interval interval) const;  // as a share of its speed
  std::optional<double> packets(Interval interval) const;
  // Whether it went down, or an end was reset, in or just beside the interval. A link that is
  // going down or coming up counts errors and discards that say nothing of its health.
  bool was_interrupted(Interval interval) const;

  // The sum of `count(period)` over the periods of one end, but for those of an interruption and
  // those for which it returns nothing.
  template <class CountOf>
  Count count_while_up(const PortHistory& end, Interval interval, CountOf count_of) const {
    Count sum;
    for (const Period& period : end.periods()) {
      const std::optional<double> count =
          period.overlaps(interval) ? count_of(period) : std::nullopt;
      if (count && (*count == 0 || !was_interrupted(period.span))) sum.add(period, *count);
    }
    return sum;
  }
  Count sender_discards(Interval interval) const;
  Count receiver_discards(Interval interval) const;

 private:
  const PortHistory& sender_;
  const PortHistory& receiver_;
  std::optional<double> planned_gbps_;
};

// "12,345"
std::string format_amount(double count);

}  // namespace fabricscope::analyzer
