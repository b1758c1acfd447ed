#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace fabricscope::jobs {

// A Python pickle of protocol 2 to 5, read as plain data. Nothing in it is imported or called.
// A value that is referred to twice is stored once, so values may be shared or hold themselves:
// whoever walks them must bound the walk.
struct Pickle {
  enum class Kind : uint8_t { kOther, kInteger, kText, kList, kDict };  // a tuple or set is a list
  static constexpr uint32_t kEnd = UINT32_MAX;

  struct Value {
    Kind kind = Kind::kOther;  // None, a float, or an integer of over 64 bits
    uint32_t first = kEnd;     // in `items`; a dict's are key, value, key, value
    uint32_t last = kEnd;
    int64_t integer = 0;    // False and True are 0 and 1
    std::string_view text;  // within the input
  };
  struct Item {
    uint32_t value;
    uint32_t next;
  };

  std::vector<Value> values;
  std::vector<Item> items;
  uint32_t root = 0;
};

bool starts_like_pickle(std::string_view bytes);

// Reuses the memory of `into`.
Result<> read_pickle(std::string_view bytes, Pickle& into);

}  // namespace fabricscope::jobs
