#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/ip_address.h"
#include "common/base/result.h"

namespace fabricscope::http {

inline constexpr const char* kDefaultCollectorUrl = "127.0.0.1:7410";
inline constexpr const char* kDefaultAnalyzerUrl = "127.0.0.1:7411";

// Where a daemon listens: "127.0.0.1:7410", "[::]:7410", "localhost:7410".
struct ListenAddress {
  IpAddress address;
  uint16_t port = 0;

  static Result<ListenAddress> parse(std::string_view text);
  std::string text() const;
};

// Where a daemon is found: "http[s]://HOST[:PORT]".
struct Url {
  std::string host;
  uint16_t port = 0;
  std::optional<bool> tls;  // nothing if the scheme was left out, so that credentials decide

  static Result<Url> parse(std::string_view text);
  std::string authority() const;
  std::string text() const { return (tls == true ? "https://" : "http://") + authority(); }
};

// A request's path and query, percent-decoded.
struct Target {
  std::string path;
  std::map<std::string, std::string> query;

  static std::optional<Target> parse(std::string_view text);
};

// Escapes text for use as a path segment or a query value.
std::string percent_encode(std::string_view text);

}  // namespace fabricscope::http
