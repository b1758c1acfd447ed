#include "common/base/nearest.h"

#include <algorithm>
#include <cctype>
#include <numeric>

#include <boost/algorithm/string/predicate.hpp>

namespace fabricscope {

size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    size_t diagonal = row[0];
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = diagonal + (lower(a[i - 1]) == lower(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replace, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::vector<std::string> nearest_names(std::string_view word,
                                       const std::vector<std::string_view>& known, size_t most) {
  // Bounds the work on a fabric of many names.
  constexpr size_t kLongestCompared = 128;
  constexpr size_t kShortestPart = 3;
  word = word.substr(0, kLongestCompared);
  const auto holds = [](std::string_view whole, std::string_view part) {
    return part.size() >= kShortestPart && boost::icontains(whole, part);
  };
  std::vector<std::pair<size_t, std::string_view>> near;
  for (const std::string_view name : known) {
    const size_t distance = edit_distance(word, name.substr(0, kLongestCompared));
    if (2 * distance <= word.size() || holds(name, word) || holds(word, name))
      near.emplace_back(distance, name);
  }
  std::sort(near.begin(), near.end());
  near.erase(std::unique(near.begin(), near.end()), near.end());
  std::vector<std::string> names;
  for (size_t at = 0; at < std::min(most, near.size()); ++at) names.emplace_back(near[at].second);
  return names;
}

}  // namespace fabricscope
