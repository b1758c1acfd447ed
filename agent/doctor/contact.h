#pragma once

#include <optional>
#include <string>

#include "agent/config.h"
#include "agent/identity_file.h"
#include "common/daemon/credentials.h"
#include "proto/agent.pb.h"

namespace fabricscope::agent::doctor {

// How far an attempt to speak to the collector came, step by step. It asks only for /v1/hello.
struct Contact {
  enum class Step : uint8_t { kResolve, kConnect, kCredentials, kHandshake, kTrust, kAsk, kDone };

  struct Answer {
    wire::Hello hello;
    Duration clock_lead{};  // of this host over the collector, to within half the round trip
    Duration round_trip{};
  };
  using Reply = tl::expected<Answer, http::CallError>;

  static Contact make(const Config& config, const Result<Credentials>& credentials,
                      const std::optional<security::Identity>& identity);

  // Null if there is none.
  const Answer* answer() const;

  Step stopped_at = Step::kResolve;
  std::string cause;
  std::optional<IpAddress> address;
  std::optional<security::Certificate> certificate;  // the collector's, trusted or not
  long verdict = 0;                                  // OpenSSL's, of that certificate
  // Nothing where it was not tried. The second has the token, or nothing if there is none.
  std::optional<Reply> with_certificate;
  std::optional<Reply> with_token;
};

}  // namespace fabricscope::agent::doctor
