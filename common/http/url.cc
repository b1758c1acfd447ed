#include "common/http/url.h"

// Compiling Boost.URL into this one file spares the programs a shared library.
#include <boost/url/src.hpp>

#include "common/base/text.h"

namespace fabricscope::http {
namespace {

std::string join(const std::string& host, uint16_t port) {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

}  // namespace

Result<ListenAddress> ListenAddress::parse(std::string_view text) {
  const auto authority = boost::urls::parse_authority(text);
  if (authority && !authority->has_userinfo()) {
    const std::string host = authority->host_address();
    const auto address = IpAddress::parse(host == "localhost" ? "127.0.0.1" : host);
    const auto port = parse_number<uint16_t>(authority->port());
    if (address && port) return ListenAddress{*address, *port};
  }
  return fail("'{}' is not an address and port, such as 127.0.0.1:7410 or [::]:7410",
              printable(text));
}

std::string ListenAddress::text() const { return join(address.text(), port); }

Result<Url> Url::parse(std::string_view text) {
  const bool has_scheme = text.find("://") != std::string_view::npos;
  const std::string whole = (has_scheme ? "" : "http://") + std::string(text);
  const auto url = boost::urls::parse_uri(whole);
  const bool tls = url && url->scheme_id() == boost::urls::scheme::https;
  if (text.find('@') != std::string_view::npos)
    return fail("a URL must not hold a password; use a token file");
  // An escape could put any byte into the Host header.
  const bool is_plain = text.find('%') == std::string_view::npos;
  if (url && is_plain && (tls || url->scheme_id() == boost::urls::scheme::http) &&
      !url->host_address().empty() && url->path().size() <= 1 && !url->has_query()) {
    const auto port = url->has_port() ? parse_number<uint16_t>(url->port()) : tls ? 443 : 80;
    if (port.value_or(0) != 0)
      return Url{url->host_address(), *port, has_scheme ? std::optional(tls) : std::nullopt};
  }
  return fail("'{}' is not a URL such as http://HOST:PORT", printable(text));
}

std::string Url::authority() const { return join(host, port); }

std::optional<Target> Target::parse(std::string_view text) {
  const auto url = boost::urls::parse_origin_form(text);
  if (!url) return std::nullopt;
  Target target{url->path(), {}};
  for (const auto& parameter : url->params()) target.query[parameter.key] = parameter.value;
  return target;
}

std::string percent_encode(std::string_view text) {
  return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace fabricscope::http
