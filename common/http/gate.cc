#include "common/http/gate.h"

#include <boost/algorithm/string/predicate.hpp>

#include "common/base/text.h"

namespace fabricscope::http {
namespace {

using Admission = tl::expected<Caller, Response>;

Admission turn_away(unsigned status, std::string_view cause) {
  return tl::unexpected(refusal(status, cause));
}

std::string_view secret_in(std::string_view header) {
  constexpr std::string_view kScheme = "Bearer ";
  return boost::istarts_with(header, kScheme) ? trim(header.substr(kScheme.size())) : "";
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
  const std::string_view secret = secret_in(shown.authorization);
  if (tls && access == Access::kNewcomer && !shown.certified)
    return by_token(security::find_token(enrolment_tokens, secret), now);
  if (tls && access != Access::kToken) return by_certificate(shown, now);
  if (const security::Token* admin = security::find_token(admin_tokens, secret))
    return by_token(admin, now);
  Admission reader = by_token(security::find_token(read_tokens, secret), now);
  if (reader && changes)
    return turn_away(403, "this takes an admin token, and that is a read token");
  return reader;
}

}  // namespace fabricscope::http
