#include "common/security/tokens.h"

#include <algorithm>
#include <array>
#include <sstream>

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/trusted_time.h"
#include "common/formats/time_text.h"

namespace fabricscope::security {
namespace {

constexpr size_t kShortestToken = 16;
constexpr size_t kLargestTokenFile = 1 << 20;

Result<Token> parse_token(const std::string& line) {
  std::istringstream words(line);
  Token token;
  words >> token.secret;
  if (token.secret.size() < kShortestToken ||
      !std::ranges::all_of(token.secret, [](char c) { return c > ' ' && c <= '~'; }))
    return fail("a token must have at least {} ASCII characters without spaces", kShortestToken);
  for (std::string word; words >> word;) {
    const std::string value = word.substr(word.find('=') + 1);
    // An age would be counted from each reading of the file.
    const auto time = parse_duration(value) ? fail("") : parse_time(value, Time());
    if (word.starts_with("name=")) {
      token.name = printable(value);
    } else if (word.starts_with("until=") && time) {
      token.until = *time;
    } else {
      return fail("only name=NAME and until=2026-12-25T10:00:00Z may follow a token");
    }
  }
  return token;
}

}  // namespace

Result<Token> Token::make() {
  std::array<unsigned char, 32> bytes{};
  if (RAND_priv_bytes(bytes.data(), bytes.size()) != 1)
    return fail("OpenSSL has no random numbers for a token");
  return Token{fmt::format("{:02x}", fmt::join(bytes, ""))};
}

std::string Token::line() const {
  std::string text = secret;
  if (!name.empty()) text += " name=" + name;
  if (until) text += fmt::format(" until={:%FT%TZ}", fmt::gmtime(until->time_since_epoch() / 1s));
  return text + "\n";
}

Result<Tokens> read_tokens(const std::filesystem::path& path) {
  auto content = read_file(path, kLargestTokenFile);
  FABRICSCOPE_TRY(content);
  if (content->starts_with("\xef\xbb\xbf")) content->erase(0, 3);
  std::istringstream lines(*content);
  Tokens tokens;
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    auto token = parse_token(line);
    if (!token) return fail("{}:{}: {}", path.string(), number, token.error().message);
    tokens.push_back(std::move(*token));
  }
  return tokens;
}

Result<Token> read_token(const std::filesystem::path& path) {
  const auto tokens = read_tokens(path);
  FABRICSCOPE_TRY(tokens);
  if (tokens->empty()) return fail("{} holds no token", path.string());
  const auto live = std::ranges::find_if(
      *tokens, [](const Token& it) { return !it.has_expired(lenient_time()); });
  // The server says best that it has expired.
  return live == tokens->end() ? tokens->front() : *live;
}

const Token* find_token(const Tokens& tokens, std::string_view secret) {
  const auto found = std::ranges::find_if(tokens, [&](const Token& it) {
    return it.secret.size() == secret.size() &&
           CRYPTO_memcmp(it.secret.data(), secret.data(), secret.size()) == 0;
  });
  return found == tokens.end() ? nullptr : &*found;
}

}  // namespace fabricscope::security
