#pragma once

#include <optional>

#include "analyzer/evidence/tally.h"
#include "common/fabric/lateness.h"
#include "proto/log.pb.h"

namespace fabricscope::analyzer {

// The collector ticks every second, so it was away for a gap of more than this.
inline constexpr Duration kLongestTickGap = 5s;

// On the collector's clock.
inline Interval period_of(const wire::ReportRecord& record) {
  const Duration offset(record.clock_offset_us());
  return {from_micros(record.report().start_us()) + offset,
          from_micros(record.report().end_us()) + offset};
}

// For a late report, or a path that came in one: where in the log it would have been, on time.
inline std::optional<Time> true_time_of(const wire::Record& record) {
  if (record.has_path() && record.path().is_late())
    return from_micros(record.path().traced_at_us());
  if (!record.has_report()) return std::nullopt;
  const Time made = period_of(record.report()).to;
  return from_micros(record.at_us()) - made > kLateAfter ? std::optional(made) : std::nullopt;
}

}  // namespace fabricscope::analyzer
