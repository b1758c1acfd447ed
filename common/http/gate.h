#pragma once

#include <optional>

#include "common/http/message.h"
#include "common/security/tls.h"
#include "common/security/tokens.h"

namespace fabricscope::http {

enum class Access : uint8_t {
  kToken,     // a read token for GET, and an admin token for all
  kAgent,     // an agent's certificate where the server has TLS, and otherwise as kToken
  kNewcomer,  // the same, or an enrolment token
  kOpen,
  kLocal,  // processes of this host alone, with no token
};

// What a client has shown.
struct Shown {
  bool over_tls = false;
  std::string_view authorization;  // the header
  // Its certificate's name, key and end; or why that is not to be trusted.
  std::optional<Result<Caller>> certified;
};

// Who may ask a server for what. With no TLS and no admin token, anyone may ask for anything.
struct Gate {
  std::optional<security::TlsContext> tls;
  security::Tokens admin_tokens;
  security::Tokens read_tokens;
  security::Tokens enrolment_tokens;

  // Not for kLocal. A refusal is 401 for want of credentials, and 403 for those that do not
  // suffice.
  tl::expected<Caller, Response> admit(Access access, bool changes, const Shown& shown,
                                       Time now) const;
};

}  // namespace fabricscope::http
