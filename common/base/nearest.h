#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fabricscope {

// In insertions, deletions and replacements of one byte, whatever the case.
size_t edit_distance(std::string_view a, std::string_view b);

// The `known` names that are most like `word`, nearest first, whatever their case: those that
// hold it or that it holds, and those that differ from it in half of its letters at most.
std::vector<std::string> nearest_names(std::string_view word,
                                       const std::vector<std::string_view>& known, size_t most = 5);

}  // namespace fabricscope
