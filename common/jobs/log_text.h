#pragma once

#include <algorithm>
#include <cstring>
#include <string_view>

// For picking fields out of lines that anything may have been written before, after or into.
namespace fabricscope::jobs::log_text {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
inline bool is_host_char(char c) {
  return is_digit(c) || is_letter(c) || c == '-' || c == '.' || c == '_';
}

// Several times as fast as find() on a whole file.
inline bool has(std::string_view text, std::string_view part) {
  return !text.empty() && memmem(text.data(), text.size(), part.data(), part.size()) != nullptr;
}

// What follows the first `mark`, or nothing.
inline std::string_view after(std::string_view text, std::string_view mark) {
  const size_t at = text.find(mark);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + mark.size());
}

// What comes before the first of `stops`, and no more than a name can be long.
inline std::string_view until(std::string_view text, std::string_view stops = " ") {
  text = text.substr(0, 255);
  return text.substr(0, text.find_first_of(stops));
}

// The longest end of `text` whose characters all pass, and no more than a name can be long.
inline std::string_view ending(std::string_view text, bool (*passes)(char)) {
  size_t size = 0;
  while (size < std::min<size_t>(text.size(), 255) && passes(text[text.size() - size - 1])) ++size;
  return text.substr(text.size() - size);
}

// Calls `take(line, whole)`. A last line without its newline is not whole.
template <class Take>
void for_each_line(std::string_view text, Take take) {
  while (!text.empty()) {
    const size_t end = text.find('\n');
    std::string_view line = text.substr(0, end);
    while (line.ends_with('\r')) line.remove_suffix(1);
    take(line, end != std::string_view::npos);
    text.remove_prefix(std::min(end, text.size() - 1) + 1);
  }
}

}  // namespace fabricscope::jobs::log_text
