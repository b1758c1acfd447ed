#pragma once

#include <cstdlib>
#include <functional>
#include <random>
#include <string>

#include <gtest/gtest.h>

#include "common/base/text.h"

namespace fabricscope::fuzz {

// The source of one case of a property.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  // The standard's distributions differ between libraries, and so would a seed's cases.
  template <class T = uint64_t>
  T any() {
    return static_cast<T>(engine_());
  }
  uint64_t below(uint64_t limit) { return engine_() % limit; }
  bool one_in(uint64_t count) { return below(count) == 0; }
  template <class Choices>
  auto one_of(const Choices& choices) {
    return choices[below(std::size(choices))];
  }
  std::string bytes(size_t size) {
    std::string made(size, '\0');
    for (char& it : made) it = any<char>();
    return made;
  }

 private:
  std::mt19937_64 engine_;
};

inline uint64_t number_from_environment(const char* name, uint64_t fallback) {
  const char* text = ::secure_getenv(name);
  const auto number = text == nullptr ? fallback : parse_number<uint64_t>(text);
  if (!number) throw std::invalid_argument(std::string(name) + " is not a whole number");
  return *number;
}

// Tries `property` with so many seeds in a row, and stops at the first that fails, which it names.
// FABRICSCOPE_SEED is the first, and FABRICSCOPE_CASES takes the place of `cases`.
inline void for_all(uint64_t cases, const std::function<void(Dice&)>& property) {
  const uint64_t first = number_from_environment("FABRICSCOPE_SEED", 1);
  cases = number_from_environment("FABRICSCOPE_CASES", cases);
  std::cout << cases << " cases from FABRICSCOPE_SEED=" << first << std::endl;
  for (uint64_t seed = first; seed - first < cases && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("FABRICSCOPE_SEED=" + std::to_string(seed));
    Dice dice(seed);
    EXPECT_NO_THROW(property(dice));
  }
}

}  // namespace fabricscope::fuzz
