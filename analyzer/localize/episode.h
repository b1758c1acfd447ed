#pragma once

#include <optional>
#include <vector>

#include "analyzer/evidence/flow_history.h"

namespace fabricscope::analyzer {

// The stretch of `window` in which losses came much faster than in the rest, from its first loss to
// its last. Nothing when chance explains how they are spread.
std::optional<Interval> hottest_episode(std::vector<Time> losses, Interval window);

// From the first of these times to the last. Requires one.
Interval span_of(const std::vector<Time>& times);

}  // namespace fabricscope::analyzer
