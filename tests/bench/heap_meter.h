#pragma once

#include <cstddef>

// Counts what `new` and `delete` take from the heap while the meter is on, with the allocator's
// rounding and headers. Linking it replaces those operators. For one thread only.
namespace fabricscope::bench::heap_meter {

void set_running(bool running);
void reset();
// The most that has been held at any instant since the reset.
size_t peak_bytes();

}  // namespace fabricscope::bench::heap_meter
