#include "tests/bench/heap_meter.h"

#include <malloc.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace fabricscope::bench::heap_meter {
namespace {

bool metering = false;
int64_t held = 0;
int64_t peak = 0;

void count(void* block, int sign) {
  if (!metering || block == nullptr) return;
  held += sign * static_cast<int64_t>(malloc_usable_size(block) + sizeof(size_t));
  peak = std::max(peak, held);
}

void* take(void* block) {
  if (block == nullptr) throw std::bad_alloc();
  count(block, 1);
  return block;
}

void release(void* block) {
  count(block, -1);
  std::free(block);
}

}  // namespace

void set_running(bool running) { metering = running; }
void reset() { held = peak = 0; }
size_t peak_bytes() { return peak; }

}  // namespace fabricscope::bench::heap_meter

namespace meter = fabricscope::bench::heap_meter;

// The array and nothrow forms call these.
void* operator new(size_t size) { return meter::take(std::malloc(std::max<size_t>(size, 1))); }
void* operator new(size_t size, std::align_val_t alignment) {
  return meter::take(memalign(static_cast<size_t>(alignment), size));
}
void operator delete(void* block) noexcept { meter::release(block); }
void operator delete(void* block, size_t) noexcept { meter::release(block); }
void operator delete(void* block, std::align_val_t) noexcept { meter::release(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { meter::release(block); }
