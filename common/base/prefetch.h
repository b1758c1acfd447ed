#pragma once

#include <cstddef>
#include <span>

namespace fabricscope {

// In a large fabric most look-ups miss the cache. Asking for several ahead lets the waits overlap.
template <class T>
void prefetch(std::span<T> items) {
  constexpr size_t kCacheLine = 64;
  const std::span<const std::byte> bytes = std::as_bytes(items);
  for (size_t at = 0; at < bytes.size(); at += kCacheLine) __builtin_prefetch(&bytes[at]);
  if (!bytes.empty()) __builtin_prefetch(&bytes.back());
  // Without this GCC finds that a caller has no effect, and drops the call.
  asm volatile("");
}

template <class T>
void prefetch(const T& item) {
  prefetch(std::span(&item, 1));
}

}  // namespace fabricscope
