#pragma once

#include "analyzer/detect/probe_loss.h"

namespace fabricscope::analyzer {

// NICs that are up and have refused nearly every packet for several seconds. Probes that never left
// are not held against any link, so this is the one case that implicates a NIC and not its cable.
std::vector<Finding> find_refusing_nics(const Evidence& evidence, const LocalizerOptions& priors,
                                        const LossAccountOptions& account);

}  // namespace fabricscope::analyzer
