#pragma once

#include <cstdint>

namespace fabricscope::bench {

// Runs a fabric with noise and no fault, and prints what it was accused of.
void run_healthy(uint32_t nics, double hours, double times_noise, uint64_t seed, bool verbose);

}  // namespace fabricscope::bench
