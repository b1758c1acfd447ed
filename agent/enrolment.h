#pragma once

#include "agent/config.h"
#include "agent/delivery/backoff.h"
#include "agent/identity_file.h"
#include "common/daemon/credentials.h"
#include "common/daemon/event_loop.h"

namespace fabricscope::agent {

// Keeps the agent's way to the collector. With a credentials_dir that is a certificate, which it
// gets with the enrolment token, and renews under a new key from halfway through its life.
class Enrolment {
 public:
  // The key is on the disk before any collector has heard of it.
  static Result<std::optional<IdentityFile>> prepare(const Config& config);

  Enrolment(asio::io_context& io, const Config& config, const Credentials& credentials,
            std::optional<IdentityFile> file);

  // It changes in place.
  const http::Peer& collector() const { return peer_; }
  Task<> keep_enrolled();
  Task<> until_enrolled();
  // Call when the collector has refused the certificate.
  void doubt();
  void on_new_credentials();

  const std::string& problem() const { return retry_.problem(); }
  void describe(Scrape& scrape) const;

 private:
  bool lacks_certificate() const { return file_ && !file_->certificate; }
  Time renewal_due() const;
  Result<> use_identity();
  Task<Result<>> request_certificate(const http::Peer& through, security::Key key);
  Task<Result<>> mend();

  asio::io_context& io_;
  const Config& config_;
  const Credentials& credentials_;
  std::optional<IdentityFile> file_;
  http::Peer peer_;
  Retry retry_;
  Signal wanted_;
  Signal enrolled_;
  bool in_doubt_ = false;
  SmoothClock clock_;
  uint32_t unknown_fleet_ = 0;
  Backoff backoff_{unknown_fleet_};
  Time rests_until_;  // on `clock_`, so that a clock that is ahead does not renew without end
};

}  // namespace fabricscope::agent
