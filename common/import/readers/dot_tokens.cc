#include "common/import/readers/dot_tokens.h"

#include <algorithm>

#include "common/import/readers/scanning.h"

namespace fabricscope::import {
namespace {

// Plans that are copied from a web page are indented with these.
constexpr std::string_view kDotHardSpace = "\xc2\xa0";

}  // namespace

bool DotToken::is_keyword(std::string_view keyword) const {
  return kind == Kind::kWord && text.size() == keyword.size() && scanning::lowered(text) == keyword;
}

Result<> DotTokens::advance() {
  FABRICSCOPE_TRY(drop_blanks_and_comments());
  current_.text.clear();
  if (rest_.empty()) {
    current_.kind = DotToken::Kind::kEnd;
    return {};
  }
  line_ = line_of_rest_;
  if (rest_.starts_with('"')) return take_quoted();
  if (rest_.starts_with('<')) return take_html();
  size_t length = word_length();
  current_.kind = DotToken::Kind::kWord;
  if (length == 0) {
    length = rest_.starts_with('-') ? 2 : 1;
    current_.kind = length == 2 ? DotToken::Kind::kEdge : DotToken::Kind::kMark;
  }
  current_.text = rest_.substr(0, length);
  drop(length);
  return {};
}

void DotTokens::drop(size_t bytes) {
  const std::string_view gone = rest_.substr(0, bytes);
  line_of_rest_ += static_cast<uint32_t>(std::ranges::count(gone, '\n'));
  rest_.remove_prefix(gone.size());
}

Result<> DotTokens::drop_blanks_and_comments() {
  for (;;) {
    drop(rest_.find_first_not_of(" \t\r\n"));
    if (rest_.starts_with(kDotHardSpace)) {
      drop(kDotHardSpace.size());
    } else if (rest_.starts_with("//") || rest_.starts_with('#')) {
      drop(rest_.find('\n'));
    } else if (rest_.starts_with("/*")) {
      line_ = line_of_rest_;
      const size_t end = rest_.find("*/", 2);
      if (end == std::string_view::npos) return fail("the comment that begins here never ends");
      drop(end + 2);
    } else {
      return {};
    }
  }
}

// "a" + "b" is one string.
Result<> DotTokens::take_quoted() {
  current_.kind = DotToken::Kind::kQuoted;
  for (;;) {
    size_t at = 1;
    for (; at < rest_.size() && rest_[at] != '"'; ++at) {
      if (rest_[at] == '\\' && at + 1 < rest_.size()) {
        if (rest_[++at] == '\n') continue;
        if (rest_[at] != '"') current_.text += '\\';
      }
      current_.text += rest_[at];
    }
    if (at == rest_.size()) return fail("the quote that opens here is never closed");
    drop(at + 1);
    drop(rest_.find_first_not_of(" \t\r\n"));
    if (!rest_.starts_with('+')) return {};
    drop(rest_.find_first_not_of(" \t\r\n", 1));
    if (!rest_.starts_with('"')) return fail("a '+' must join two quoted strings");
  }
}

Result<> DotTokens::take_html() {
  size_t depth = 0;
  for (size_t at = 0; at < rest_.size(); ++at) {
    if (rest_[at] == '<') ++depth;
    if (rest_[at] != '>' || --depth > 0) continue;
    current_ = {DotToken::Kind::kQuoted, std::string(rest_.substr(1, at - 1))};
    drop(at + 1);
    return {};
  }
  return fail("the '<' here has no '>'");
}

size_t DotTokens::word_length() const {
  constexpr std::string_view kStops = " \t\r\n{}[]:;,=\"<>#+";
  size_t length = 0;
  for (; length < rest_.size() && kStops.find(rest_[length]) == std::string_view::npos; ++length) {
    if (scanning::is_among(rest_.substr(length, 2), {"--", "->", "//", "/*", kDotHardSpace})) break;
  }
  return length;
}

}  // namespace fabricscope::import
