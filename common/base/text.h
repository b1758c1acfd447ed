#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fabricscope {

std::string_view trim(std::string_view text);

// The whole of `text` as a number, or nothing.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// "12,345"
std::string format_count(uint64_t count);

// "1 probe", "1,200 probes"
std::string count_of(uint64_t count, std::string_view noun);

// A ratio as a percentage with two significant digits. Only 1 gives "100%".
std::string format_percent(double ratio);

// 1234.5 to two significant digits is 1200.
double round_to_digits(double value, int digits);

// "a", "a and b", "a, b, c and 4 more"
std::string list_of(const std::vector<std::string>& items, size_t most = 5);

// `text` as valid UTF-8 with no control characters, safe for a terminal or a log line.
std::string printable(std::string_view text);

// "; did you mean 'x'?" when a known word is a slip of the fingers away, otherwise empty.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

// FNV-1a. Stable across builds and machines, so it may be stored or sent. Not for secrets.
uint64_t stable_hash(std::string_view bytes);

}  // namespace fabricscope
