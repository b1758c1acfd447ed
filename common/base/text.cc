#include "common/base/text.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include <boost/locale/utf.hpp>
#include <fmt/format.h>

#include "common/base/nearest.h"

namespace fabricscope {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string format_count(uint64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string count_of(uint64_t count, std::string_view noun) {
  const std::string_view plural = noun.ends_with("ch") ? "es" : "s";
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : plural);
}

std::string format_percent(double ratio) {
  const double percent = ratio * 100;
  if (percent <= 0) return "0%";
  if (percent >= 100) return "100%";
  if (percent >= 99.5) return fmt::format("{:.1f}%", std::min(percent, 99.9));
  const int decimals = std::max(0, 1 - static_cast<int>(std::floor(std::log10(percent))));
  return fmt::format("{:.{}f}%", percent, decimals);
}

double round_to_digits(double value, int digits) {
  return parse_number<double>(fmt::format("{:.{}g}", value, digits)).value_or(value);
}

std::string list_of(const std::vector<std::string>& items, size_t most) {
  if (items.size() <= 1) return items.empty() ? "" : items.front();
  const bool cut = items.size() > most;
  const auto end = items.begin() + static_cast<std::ptrdiff_t>(cut ? most : items.size() - 1);
  return fmt::format("{} and {}", fmt::join(items.begin(), end, ", "),
                     cut ? format_count(items.size() - most) + " more" : items.back());
}

std::string printable(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string clean;
  for (const char* next = text.begin(); next != text.end();) {
    const char* start = next;
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.end());
    // YAML has no place for the last two.
    const bool control =
        code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0xfffe || code == 0xffff;
    if (control || code == utf::illegal || code == utf::incomplete) {
      clean += '?';
    } else {
      clean.append(start, next);
    }
  }
  return clean;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& known) {
  constexpr size_t kLongestWord = 256;
  if (word.size() > kLongestWord) return "";
  size_t best_distance = std::min<size_t>(3, word.size() / 2 + 1);
  const std::string* best = nullptr;
  for (const std::string& candidate : known) {
    const size_t distance = edit_distance(word, candidate);
    if (distance < best_distance) {
      best_distance = distance;
      best = &candidate;
    }
  }
  return best != nullptr ? fmt::format("; did you mean '{}'?", *best) : "";
}

uint64_t stable_hash(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace fabricscope
