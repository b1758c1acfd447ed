#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/base/time.h"

namespace fabricscope::analyzer {

// Includes both ends.
struct Interval {
  Time from;
  Time to;

  bool contains(Time time) const { return time >= from && time <= to; }
  Duration length() const { return to - from; }
  // The shortest that holds both.
  Interval joined(Interval other) const {
    return {std::min(from, other.from), std::max(to, other.to)};
  }
  bool operator==(const Interval&) const = default;
};

// Counts are fractional: an interval that cuts through a report takes its share of the deliveries.
struct Tally {
  double sent = 0;
  double lost = 0;

  static uint32_t whole(double count) {
    return static_cast<uint32_t>(std::min(std::round(count), 4e9));
  }

  double ratio() const { return sent > 0 ? lost / sent : 0; }
  uint32_t whole_sent() const { return whole(sent); }
  uint32_t whole_lost() const { return whole(lost); }
  Tally& operator+=(const Tally& other) {
    sent += other.sent;
    lost += other.lost;
    return *this;
  }
};

// Probes by the half second in which they were sent.
struct Series {
  static constexpr Duration kSlot = 500ms;

  // Slots lie on the clock's own half seconds, so a loss stays in its slot from tick to tick.
  explicit Series(Interval span)
      : start(span.from - span.from.time_since_epoch() % kSlot),
        slots(static_cast<size_t>((span.to - start) / kSlot) + 1) {}

  size_t slot_of(Time time) const {
    return static_cast<size_t>(
        std::clamp<int64_t>((time - start) / kSlot, 0, std::ssize(slots) - 1));
  }
  Time start_of(size_t slot) const { return start + kSlot * static_cast<int64_t>(slot); }
  // Adds probes that were sent evenly, so many a microsecond.
  void spread(Interval interval, double per_us) {
    const size_t first = slot_of(interval.from);
    const size_t last = slot_of(interval.to);
    const auto add_part_of = [&](size_t slot) {
      const Duration part =
          std::min(interval.to, start_of(slot + 1)) - std::max(interval.from, start_of(slot));
      slots[slot].sent += per_us * static_cast<double>(std::max<int64_t>(part.count(), 0));
    };
    add_part_of(first);
    for (size_t slot = first + 1; slot < last; ++slot) slots[slot].sent += per_us * kSlot.count();
    if (last > first) add_part_of(last);
  }
  // Forgets the slots that the interval touches.
  void clear(Interval interval) {
    for (size_t slot = slot_of(interval.from); slot <= slot_of(interval.to); ++slot)
      slots[slot] = {};
  }

  Time start;
  std::vector<Tally> slots;
};

}  // namespace fabricscope::analyzer
