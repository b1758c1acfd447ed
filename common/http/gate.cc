#include "common/http/gate.h"

#include <boost/algorithm/string/predicate.hpp>
#include <openssl/evp.h>

#include "common/base/text.h"

namespace fabricscope::http {
namespace {

using Admission = tl::expected<Caller, Response>;

Admission turn_away(unsigned status, std::string_view cause) {
  return tl::unexpected(refusal(status, cause));
}

// Of "USER:PASSWORD" in base64.
std::string password_in(std::string_view encoded) {
  const std::vector<unsigned char> in(encoded.begin(), encoded.end());
  std::vector<unsigned char> out(in.size());
  const int size = EVP_DecodeBlock(out.data(), in.data(), static_cast<int>(in.size()));
  std::string pair(out.begin(), out.begin() + std::max(size, 0));
  // Padding decodes to zeros.
  for (; encoded.ends_with('=') && !pair.empty(); encoded.remove_suffix(1)) pair.pop_back();
  const size_t colon = pair.find(':');
  return colon == std::string::npos ? "" : std::string(trim(pair.substr(colon + 1)));
}

std::string secret_in(std::string_view header) {
  constexpr std::string_view kBearer = "Bearer ";
  constexpr std::string_view kBasic = "Basic ";
  if (boost::istarts_with(header, kBasic)) return password_in(trim(header.substr(kBasic.size())));
  return boost::istarts_with(header, kBearer) ? std::string(trim(header.substr(kBearer.size())))
                                              : "";
}

Admission by_token(const security::Token* token, Time now) {
  if (token == nullptr) return turn_away(401, "the token is missing or wrong");
  if (token->has_expired(now))
    return turn_away(401, "the token expired at " + format_time(token->until.value_or(now)));
  return Caller{.name = token->name};
}

// A connection may last longer than its certificate.
Admission by_certificate(const Shown& shown, Time now) {
  if (!shown.certified) return turn_away(401, "this route takes an agent's certificate");
  const Result<Caller>& caller = *shown.certified;
  if (!caller) return turn_away(401, caller.error().message);
  if (now >= caller->until)
    return turn_away(401, "the certificate expired at " + format_time(caller->until));
  return *caller;
}

}  // namespace

Admission Gate::admit(Access access, bool changes, const Shown& shown, Time now) const {
  if (access == Access::kOpen || (!tls && admin_tokens.empty())) return Caller();
  if (tls && !shown.over_tls)
    return turn_away(401, "this server takes only TLS; ask it by https://, with its ca.crt");
  const std::string secret = secret_in(shown.authorization);
  if (tls && access == Access::kNewcomer && !shown.certified)
    return by_token(security::find_token(enrolment_tokens, secret), now);
  if (tls && access != Access::kToken) return by_certificate(shown, now);
  const security::Token* admin = security::find_token(admin_tokens, secret);
  Admission caller =
      by_token(admin != nullptr ? admin : security::find_token(read_tokens, secret), now);
  if (caller && admin == nullptr && changes)
    return turn_away(403, "this takes an admin token, and that is a read token");
  // Only here, so that no browser is asked for a token without TLS by a server that has it.
  if (!caller)
    caller.error().headers["WWW-Authenticate"] = R"(Basic realm="fabricscope", charset="UTF-8")";
  return caller;
}

}  // namespace fabricscope::http
