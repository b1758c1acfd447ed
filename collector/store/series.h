#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "collector/store/varint.h"

// Lays a series of numbers out for zstd: each as its difference from a prediction, and then all
// their lowest bytes, all their next bytes and so on, as each of those has statistics of its own.
namespace fabricscope::collector {

// The nearest number with seven significant bits. A series of such numbers takes no more than that.
uint32_t to_seven_bits(uint32_t value);

// A long run of bytes is worth entropy tables of its own, so it is kept apart from the short ones.
class RunWriter {
 public:
  void add_number(uint64_t value) { add_varint(value, short_); }
  // Its length is not recorded.
  void add_run(std::string run);
  // Leaves `values` spoilt.
  void add_series(std::vector<uint64_t>& values);

  // To be joined in this order, and best compressed apart.
  std::vector<std::string> take_parts();

 private:
  std::string short_;
  std::vector<std::string> long_;
};

// Takes the calls of a RunWriter in the same order.
class RunReader {
 public:
  explicit RunReader(std::string_view parts) : long_(parts), short_(long_.delimited()) {}

  uint64_t number() { return short_.varint(); }
  std::string_view run(uint64_t length);
  // Takes its length from `budget`, and fails if that is too little.
  std::vector<uint64_t> series(uint64_t& budget);

  void give_up() { short_.give_up(); }
  bool failed() const { return short_.failed() || long_.failed(); }
  bool empty() const { return short_.empty() && long_.empty(); }

 private:
  ByteReader long_;
  ByteReader short_;
};

}  // namespace fabricscope::collector
