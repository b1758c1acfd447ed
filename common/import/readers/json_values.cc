#include "common/import/readers/json_values.h"

#include <algorithm>
#include <cmath>

#include "common/import/readers/scanning.h"

namespace fabricscope::import {
namespace {

// Finds where each value of a text ends, and the line of a mistake, which simdjson does not give.
class JsonOutline {
 public:
  explicit JsonOutline(std::string_view text) : text_(text) {}

  // Empty after the last.
  Result<std::string_view> next_value() {
    skip_blanks();
    const size_t start = at_;
    expected_ = Expected::kValue;
    while (at_ < text_.size()) {
      FABRICSCOPE_TRY(take_token());
      if (closers_.empty()) return text_.substr(start, at_ - start);
      skip_blanks();
    }
    if (closers_.empty()) return "";
    return fail("the JSON ends before its '{}', so the file is cut short", closers_.back());
  }

  size_t line_at(const char* place) const { return 1 + std::count(text_.data(), place, '\n'); }
  size_t line() const { return line_at(text_.data() + token_); }

 private:
  enum class Expected { kValue, kKey, kColon, kComma };

  // Real files nest less than a tenth as deep.
  static constexpr size_t kDeepest = 100;

  void skip_blanks() { at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size()); }

  Result<> take_token() {
    const char previous = text_[token_];
    token_ = at_;
    const char c = text_[at_++];
    const bool may_close = expected_ == Expected::kComma || previous == '{' || previous == '[';
    if (!closers_.empty() && c == closers_.back() && may_close) {
      closers_.pop_back();
      expected_ = Expected::kComma;
    } else if (c == ',' && expected_ == Expected::kComma) {
      expected_ = closers_.back() == '}' ? Expected::kKey : Expected::kValue;
    } else if (c == ':' && expected_ == Expected::kColon) {
      expected_ = Expected::kValue;
    } else if (c == '"' && (expected_ == Expected::kKey || expected_ == Expected::kValue)) {
      expected_ = expected_ == Expected::kKey ? Expected::kColon : Expected::kComma;
      return take_string();
    } else if ((c == '{' || c == '[') && expected_ == Expected::kValue) {
      if (closers_.size() == kDeepest) return fail("it nests deeper than {} levels", kDeepest);
      closers_ += c == '{' ? '}' : ']';
      expected_ = c == '{' ? Expected::kKey : Expected::kValue;
    } else {
      return take_word();
    }
    return {};
  }

  Result<> take_string() {
    for (; at_ < text_.size() && text_[at_] != '\n'; ++at_) {
      if (text_[at_] == '"') {
        ++at_;
        return {};
      }
      if (text_[at_] == '\\') ++at_;
    }
    if (at_ + 1 < text_.size()) return fail("not valid JSON: a string has no closing quote");
    return fail("the JSON ends inside a string, so the file is cut short");
  }

  Result<> take_word() {
    at_ = std::min(text_.find_first_of(" \t\r\n,]}", at_), text_.size());
    const std::string_view word = text_.substr(token_, at_ - token_);
    const bool is_value = scanning::is_among(word, {"true", "false", "null"}) ||
                          std::isfinite(parse_number<double>(word).value_or(NAN));
    if (closers_.empty() || expected_ != Expected::kValue || (!is_value && at_ < text_.size())) {
      return fail("not valid JSON: '{}' does not belong here", scanning::excerpt(word));
    }
    expected_ = Expected::kComma;
    return {};
  }

  std::string_view text_;
  size_t at_ = 0;
  size_t token_ = 0;  // where the last one began
  std::string closers_;
  Expected expected_ = Expected::kValue;
};

}  // namespace

LooseJson LooseJson::operator[](std::string_view key) const {
  simdjson::dom::element member;
  if (!value_ || value_->at_key(key).get(member) != simdjson::SUCCESS) return {};
  return LooseJson(member);
}

std::vector<std::pair<std::string_view, LooseJson>> LooseJson::members() const {
  simdjson::dom::object object;
  if (!value_ || value_->get(object) != simdjson::SUCCESS) return {};
  std::vector<std::pair<std::string_view, LooseJson>> members;
  for (const auto member : object) members.emplace_back(member.key, LooseJson(member.value));
  return members;
}

std::vector<LooseJson> LooseJson::items() const {
  if (!value_) return {};
  simdjson::dom::array array;
  if (value_->get(array) != simdjson::SUCCESS) return {*this};
  std::vector<LooseJson> items;
  for (const simdjson::dom::element item : array) items.emplace_back(item);
  return items;
}

LooseJson LooseJson::first() const {
  simdjson::dom::array array;
  if (!value_ || value_->get(array) != simdjson::SUCCESS) return *this;
  return array.begin() == array.end() ? LooseJson() : LooseJson(*array.begin());
}

std::string_view LooseJson::text() const {
  std::string_view text;
  return value_ && value_->get(text) == simdjson::SUCCESS ? trim(text) : "";
}

std::optional<double> LooseJson::number() const {
  if (double number = 0; value_ && value_->get(number) == simdjson::SUCCESS) return number;
  return parse_number<double>(text());
}

bool LooseJson::is_true() const {
  bool truth = false;
  return value_ && value_->get(truth) == simdjson::SUCCESS && truth;
}

bool is_json_with(const Document& document, std::initializer_list<std::string_view> keys) {
  const std::string_view text = trim(document.text);
  return text.starts_with('{') && std::ranges::any_of(keys, [&](std::string_view key) {
           return scanning::mentions(text,
                                     {fmt::format("\"{}\":", key), fmt::format("\"{}\" :", key)});
         });
}

Result<> for_each_json(const Document& document, const std::function<void(LooseJson)>& take) {
  JsonOutline outline(document.text);
  simdjson::dom::parser parser;
  for (;;) {
    const auto text = outline.next_value();
    if (!text) return fail("{}:{}: {}", document.name, outline.line(), text.error().message);
    if (text->empty()) return {};
    simdjson::dom::element root;
    if (const auto error = parser.parse(text->data(), text->size()).get(root)) {
      return fail("{}:{}: the JSON that begins here is not valid: {}", document.name,
                  outline.line_at(text->data()), simdjson::error_message(error));
    }
    take(LooseJson(root));
  }
}

}  // namespace fabricscope::import
