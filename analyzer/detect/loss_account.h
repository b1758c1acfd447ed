#pragma once

#include "analyzer/detect/probe_loss.h"

namespace fabricscope::analyzer {

// Puts a located fault into words and counts: its suspects, its evidence, and what is ruled out and
// why. Flows through the others of `all_faults` are left out of the counts.
Finding account_for(const Evidence& evidence, const LocatedFault& fault,
                    const std::vector<LocatedFault>& all_faults, const ProbeLossOptions& options);

}  // namespace fabricscope::analyzer
