#pragma once

#include <cstdint>

namespace fabricscope::bench {

// Draws fabrics from traces alone, and prints how right they are and what that costs.
void run_discovery(uint64_t seed, bool verbose);

}  // namespace fabricscope::bench
