#pragma once

#include <optional>

#include "analyzer/evidence/tally.h"

namespace fabricscope::analyzer {

// The latest stretch of loss in a series, in slots. Probes that passed before a fault began, or
// after it ended, say nothing in its defence.
struct Episode {
  size_t first = 0;        // since when there has been no clean stretch
  size_t steady_from = 0;  // since when the loss ratio has been what it last was
  size_t last_loss = 0;
  size_t last = 0;  // the end of the series, unless a clean stretch has followed
};

// Cuts the series where its loss ratio changes by more than chance explains. Nothing when no part
// loses well above `healthy_ratio`.
std::optional<Episode> latest_episode(const Series& series, double healthy_ratio);

// The first and last slot of up to two seconds, between `first` and `last`, that lost far more than
// the rest: both for their probes, and for their length.
std::optional<std::pair<size_t, size_t>> outstanding_clump(const Series& series, size_t first,
                                                           size_t last);

}  // namespace fabricscope::analyzer
