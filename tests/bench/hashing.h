#pragma once

#include <cstdint>

namespace fabricscope::bench {

// Runs `fabrics` fair fabrics and a quarter as many polarized ones, through the real planner and
// analyzer, and prints how many were accused.
void run_hashing(uint32_t fabrics, uint64_t seed, bool verbose);

// `fabricscope plan ports` on a two-tier fabric, in which every NIC sends across the spines.
void run_port_plans(uint32_t nics, uint64_t seed);

}  // namespace fabricscope::bench
