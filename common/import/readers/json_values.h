#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include <simdjson.h>

#include "common/import/survey.h"

namespace fabricscope::import {

// A value of some tool's JSON, or the lack of one. Tools leave out what they do not know, so
// asking for what is not there gives nothing rather than an error.
class LooseJson {
 public:
  LooseJson() = default;
  explicit LooseJson(simdjson::dom::element value) : value_(value) {}

  explicit operator bool() const { return value_.has_value(); }
  // Takes time in proportion to the number of members.
  LooseJson operator[](std::string_view key) const;
  std::vector<std::pair<std::string_view, LooseJson>> members() const;
  // An array's items. Any other value is a list of one.
  std::vector<LooseJson> items() const;
  LooseJson first() const;

  // Empty unless it is a string.
  std::string_view text() const;
  // From a number, or a string that holds one.
  std::optional<double> number() const;
  bool is_true() const;

 private:
  std::optional<simdjson::dom::element> value_;
};

// Whether the document is a JSON object in which one of these keys occurs.
bool is_json_with(const Document& document, std::initializer_list<std::string_view> keys);

// Passes on each of the document's values, of which there are several where the output of commands
// was joined. A value lasts only for the call.
Result<> for_each_json(const Document& document, const std::function<void(LooseJson)>& take);

}  // namespace fabricscope::import
