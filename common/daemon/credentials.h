#pragma once

#include "common/daemon/metrics.h"
#include "common/daemon/settings.h"
#include "common/http/client.h"
#include "common/http/gate.h"

namespace fabricscope {

// What a daemon's credential files hold. Its server and its clients refer to this, so replacing
// it takes effect with the next request or connection.
struct Credentials {
  static Result<Credentials> load(const Program& program, const DaemonSettings& settings);

  // Connections last unless a certificate has changed.
  void replace_with(Credentials fresh);

  // Once the server's certificate has under a month left.
  std::optional<std::string> expiry_warning(Time now) const;

  http::Gate gate;
  std::optional<Time> certificate_until;  // of the server's
  std::vector<security::Certificate> authorities;
  uint64_t certificates_digest = 0;
  std::optional<security::Identity> authority;  // that the collector signs with
  // For the analyzer, with the admin token. For an agent, with the enrolment token, if it has one.
  http::Peer collector;
};

void describe_expiry(Time certificate_until, Scrape& scrape);

// Changes whenever one of those files does.
uint64_t digest_of_credentials(const DaemonSettings& settings);

}  // namespace fabricscope
