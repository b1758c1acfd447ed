#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/result.h"

namespace fabricscope::import {

struct DotToken {
  enum class Kind { kEnd, kWord, kQuoted, kEdge, kMark };

  Kind kind = Kind::kEnd;
  std::string text;

  bool is_name() const { return kind == Kind::kWord || kind == Kind::kQuoted; }
  bool is_mark(char mark) const { return kind == Kind::kMark && text[0] == mark; }
  // In any letter case, but not in quotes.
  bool is_keyword(std::string_view keyword) const;
};

// The tokens of Graphviz's DOT language, without comments. People leave names such as leaf-01 and
// Eth1/1 unquoted, so a word may hold more than Graphviz allows.
class DotTokens {
 public:
  explicit DotTokens(std::string_view text) : rest_(text) {}

  Result<> advance();
  DotToken& current() { return current_; }
  // Of the current token, or of the one that could not be read.
  uint32_t line() const { return line_; }

 private:
  void drop(size_t bytes);
  Result<> drop_blanks_and_comments();
  Result<> take_quoted();
  Result<> take_html();
  size_t word_length() const;

  std::string_view rest_;
  DotToken current_;
  uint32_t line_ = 1;
  uint32_t line_of_rest_ = 1;
};

}  // namespace fabricscope::import
