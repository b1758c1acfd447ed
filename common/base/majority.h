#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace fabricscope {

// The value that has at least this share of the votes, and three of them.
template <class Value>
std::optional<Value> usual_of(const std::map<Value, uint32_t>& votes, double least_share) {
  constexpr uint32_t kFewestVotes = 3;
  double all = 0;
  for (const auto& [value, count] : votes) all += count;
  for (const auto& [value, count] : votes) {
    if (count >= kFewestVotes && count >= least_share * all) return value;
  }
  return std::nullopt;
}

}  // namespace fabricscope
