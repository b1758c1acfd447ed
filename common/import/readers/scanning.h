#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/text.h"

// Small pieces for taking text apart without copying it.
namespace fabricscope::import::scanning {

// A text's lines in turn, without the blanks around them.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}

  std::optional<std::string_view> next() {
    if (rest_.empty()) return std::nullopt;
    const std::string_view line = rest_.substr(0, rest_.find('\n'));
    rest_.remove_prefix(std::min(line.size() + 1, rest_.size()));
    ++number_;
    return trim(line);
  }
  // Of the line that `next` gave last.
  uint32_t number() const { return number_; }

 private:
  std::string_view rest_;
  uint32_t number_ = 0;
};

// Takes pieces off the front of a line, each with the blanks before it.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  std::string_view rest() {
    while (rest_.starts_with(' ') || rest_.starts_with('\t')) rest_.remove_prefix(1);
    return rest_;
  }
  bool take(std::string_view literal) {
    if (!rest().starts_with(literal)) return false;
    rest_.remove_prefix(literal.size());
    return true;
  }
  // Up to the first of `stops`, or the end.
  std::string_view until(std::string_view stops) {
    const std::string_view piece = rest().substr(0, rest().find_first_of(stops));
    rest_.remove_prefix(piece.size());
    return piece;
  }
  std::string_view word() { return until(" \t"); }
  template <class T>
  bool number(T& value, int base = 10) {
    const std::string_view text = rest();
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
    rest_.remove_prefix(stop - text.data());
    return error == std::errc();
  }

 private:
  std::string_view rest_;
};

// Enough of a file to tell its format by, even after many comments or warnings.
inline std::string_view opening(std::string_view text) { return text.substr(0, 1 << 20); }

inline std::string lowered(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

inline bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

inline bool mentions(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](std::string_view part) {
    return text.find(part) != std::string_view::npos;
  });
}

// A piece of the file that is short enough, and safe, to show in a message.
inline std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 100;
  return printable(text.substr(0, kLongest)) + (text.size() > kLongest ? "..." : "");
}

}  // namespace fabricscope::import::scanning
