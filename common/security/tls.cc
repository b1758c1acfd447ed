#include "common/security/tls.h"

#include <openssl/ssl.h>

#include "common/base/trusted_time.h"

namespace fabricscope::security {
namespace {

Result<> present(SSL_CTX* context, std::span<const Certificate> chain, const Key& key) {
  bool sound = SSL_CTX_use_certificate(context, chain[0].get()) == 1 &&
               SSL_CTX_use_PrivateKey(context, key.get()) == 1;
  for (const Certificate& it : chain.subspan(1))
    sound = sound && SSL_CTX_add1_chain_cert(context, it.get()) == 1;
  if (!sound) return fail("TLS cannot use the certificate: {}", openssl_error());
  return {};
}

// While a jump of the clock is in doubt, a certificate may be good by the time before it or after.
int verify_through_jumps(X509_STORE_CTX* chain, void* /*unused*/) {
  if (const X509* shown = X509_STORE_CTX_get0_cert(chain);
      shown != nullptr && clock_state().in_doubt) {
    time_t held = std::chrono::system_clock::to_time_t(trusted_time());
    if (X509_cmp_time(X509_get0_notBefore(shown), &held) < 0 &&
        X509_cmp_time(X509_get0_notAfter(shown), &held) > 0) {
      X509_STORE_CTX_set_time(chain, 0, held);
    }
  }
  return X509_verify_cert(chain);
}

}  // namespace

Result<TlsContext> TlsContext::trusting(std::span<const Certificate> authorities, bool serves) {
  TlsContext made;
  made.context_.reset(SSL_CTX_new(serves ? TLS_server_method() : TLS_client_method()),
                      SSL_CTX_free);
  SSL_CTX* context = made.get();
  if (context == nullptr || SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
      SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") != 1)
    return fail("cannot set up TLS: {}", openssl_error());
  // A collector has three idle connections for each agent, and each would keep 34 kB of buffers.
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  // A resumed session would skip the check of a certificate. HTTP says where its messages end.
  SSL_CTX_set_options(context,
                      SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  for (const Certificate& it : authorities)
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), it.get());
  // The authority may itself be an intermediate of a site's own.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  SSL_CTX_set_cert_verify_callback(context, verify_through_jumps, nullptr);
  return made;
}

Result<TlsContext> TlsContext::for_server(std::span<const Certificate> chain, const Key& key,
                                          std::span<const Certificate> agents_of) {
  auto made = trusting(agents_of, true);
  FABRICSCOPE_TRY(made);
  FABRICSCOPE_TRY(present(made->get(), chain, key));
  if (!agents_of.empty())
    SSL_CTX_set_verify(made->get(), SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
  return made;
}

Result<TlsContext> TlsContext::for_client(std::span<const Certificate> authorities,
                                          const std::optional<Identity>& identity) {
  auto made = trusting(authorities, false);
  FABRICSCOPE_TRY(made);
  if (authorities.empty()) SSL_CTX_set_default_verify_paths(made->get());
  SSL_CTX_set_verify(made->get(), SSL_VERIFY_PEER, nullptr);
  if (identity) FABRICSCOPE_TRY(present(made->get(), {&identity->certificate, 1}, identity->key));
  return made;
}

}  // namespace fabricscope::security
