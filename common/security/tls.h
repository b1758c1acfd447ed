#pragma once

#include <optional>
#include <span>

#include "common/security/pki.h"

struct ssl_ctx_st;

namespace fabricscope::security {

// What one side of TLS presents and trusts. Copies share it, and are then equal.
class TlsContext {
 public:
  // `chain` begins with the certificate of `key`. With `agents_of`, clients are asked for a
  // certificate. One that is wrong is not refused in the handshake, so that its owner can be told
  // why.
  static Result<TlsContext> for_server(std::span<const Certificate> chain, const Key& key,
                                       std::span<const Certificate> agents_of);
  // With no `authorities`, the system's are trusted.
  static Result<TlsContext> for_client(std::span<const Certificate> authorities,
                                       const std::optional<Identity>& identity = std::nullopt);

  ssl_ctx_st* get() const { return context_.get(); }
  bool operator==(const TlsContext&) const = default;

 private:
  static Result<TlsContext> trusting(std::span<const Certificate> authorities, bool serves);

  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace fabricscope::security
