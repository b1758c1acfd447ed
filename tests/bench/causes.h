#pragma once

#include <cstdint>

namespace fabricscope::bench {

// Injects faults of each cause, one at a time, into a fabric whose counters are read, and prints
// how many got one incident with the right place and cause, how soon, and at what cost.
void run_causes(uint32_t nics, uint32_t faults_per_cause, uint64_t seed, bool verbose);

}  // namespace fabricscope::bench
