#pragma once

#include "analyzer/evidence/leg_table.h"
#include "analyzer/evidence/tally.h"

namespace fabricscope::analyzer {

// What became of the packets on each leg in one period, live or from a file. Localization asks only
// about the legs near a loss, so its cost does not grow with the fabric.
class Observations {
 public:
  virtual ~Observations() = default;

  virtual const LegTable& legs() const = 0;
  // Zero for a leg whose loss is already explained.
  virtual Tally tally(LegId leg) const = 0;
  // Cheap. False only if `tally` has nothing lost.
  virtual bool may_be_lossy(LegId leg) const = 0;
};

}  // namespace fabricscope::analyzer
