#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/base/result.h"
#include "common/base/time.h"

namespace fabricscope::security {

// A line of a token file: SECRET [name=NAME] [until=TIME]
struct Token {
  std::string secret;
  std::string name;
  std::optional<Time> until;

  static Result<Token> make();
  std::string line() const;
  bool has_expired(Time now) const { return until && now >= *until; }
};

using Tokens = std::vector<Token>;

// There may be none. Blank lines and those that begin with # are passed over. No error quotes the
// file.
Result<Tokens> read_tokens(const std::filesystem::path& path);
// The one that a client presents: the first that has not expired.
Result<Token> read_token(const std::filesystem::path& path);

// Null if there is none. It takes the same time wherever a wrong secret differs.
const Token* find_token(const Tokens& tokens, std::string_view secret);

}  // namespace fabricscope::security
