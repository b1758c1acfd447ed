#pragma once

#include "analyzer/counters/link_counters.h"

namespace fabricscope::analyzer {

// The damaged frames that came over one link, as its receiver counted them.
struct Damage {
  Count errors;  // its `over` is 0 where they are not counted
  // They were damaged before this cable. A cut-through switch has sent most of a frame on before
  // it can see that the checksum is bad.
  bool inherited = false;
  // The same, and no port of the switch before it has counted them coming in.
  bool source_unknown = false;
  // Errors of no stated kind, which came only when the link was at its busiest. Those are overruns.
  bool track_load = false;

  bool is_the_cables() const { return errors.total > 0 && !inherited && !track_load; }
};

// The greatest of the counts that can stand for a damaged frame, since one frame moves several.
std::optional<double> errors_in(const Period& period);

// Those that `errors_in` goes by, the most telling first.
inline constexpr std::array kErrorMetrics = {Metric::RX_CRC_ERRORS, Metric::RX_SYMBOL_ERRORS,
                                             Metric::FEC_UNCORRECTABLE_BLOCKS, Metric::RX_ERRORS};

Damage damage_on(const Evidence& evidence, LinkId link, Interval interval);

}  // namespace fabricscope::analyzer
