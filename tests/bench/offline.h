#pragma once

#include <cstdint>
#include <string>

namespace fabricscope::bench {

// Writes 260,000 paths through 8,192 NICs with a few lossy links, has `program` analyze them, and
// prints its time, memory and findings. Linux starts a child's peak memory at its parent's, so
// this must run before anything that is larger. Throws if the program fails.
void run_offline(const std::string& program, uint64_t seed);

}  // namespace fabricscope::bench
