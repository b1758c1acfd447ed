#include "common/http/connection.h"

#include <poll.h>

#include <array>

#include <boost/beast/http/error.hpp>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "common/base/ip_address.h"

namespace fabricscope::http {
namespace {

// The first byte that a TLS client sends, and that no HTTP request begins with.
constexpr char kHandshakeRecord = 0x16;

Connection::Trouble trouble_of_errno() { return {errno, boost::system::system_category()}; }

bool has_hung_up(int descriptor) {
  pollfd watched{.fd = descriptor, .events = POLLRDHUP};
  return ::poll(&watched, 1, 0) > 0;
}

// A client's certificate is a third of an idle connection's memory. It is held by the chain that
// was verified, and by the session. No session is ever resumed, and the keys of TLS 1.3 are not in
// it, so a blank one is read over it.
void forget_peer_certificate(SSL* tls) {
  if (SSL_version(tls) != TLS1_3_VERSION) return;
  STACK_OF(X509)* chain = SSL_get0_verified_chain(tls);
  while (sk_X509_num(chain) > 0) X509_free(sk_X509_pop(chain));
  const std::unique_ptr<SSL_SESSION, decltype(&SSL_SESSION_free)> blank(SSL_SESSION_new(),
                                                                        SSL_SESSION_free);
  SSL_SESSION* session = SSL_get_session(tls);
  if (!blank || session == nullptr) return;
  SSL_SESSION_set_protocol_version(blank.get(), TLS1_3_VERSION);
  SSL_SESSION_set_cipher(blank.get(), SSL_get_current_cipher(tls));
  std::vector<unsigned char> bytes(std::max(i2d_SSL_SESSION(blank.get(), nullptr), 0));
  unsigned char* out = bytes.data();
  const unsigned char* in = bytes.data();
  if (!bytes.empty()) d2i_SSL_SESSION(&session, &in, i2d_SSL_SESSION(blank.get(), &out));
}

// The keys of the exchange are done with, and on NIST's curves they take 4 kB.
void forget_key_shares(SSL* tls) {
  if (SSL_version(tls) != TLS1_3_VERSION) return;
  std::array<EVP_PKEY*, 2> keys{};
  SSL_get_tmp_key(tls, keys.data());
  SSL_get_peer_tmp_key(tls, &keys[1]);
  for (EVP_PKEY* key : keys) {
    // Any type will do, since setting one clears the key.
    if (key != nullptr) EVP_PKEY_set_type(key, EVP_PKEY_EC);
    EVP_PKEY_free(key);
  }
}

std::string why_untrusted(long verdict) {
  switch (verdict) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
      return "has expired, or a clock is wrong";
    case X509_V_ERR_CERT_NOT_YET_VALID:
      return "is not valid yet; check the clocks";
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
      return "is not for that name; use one that it has, or add it with `fabricscope ca renew`";
    case X509_V_ERR_INVALID_PURPOSE:
      return "is for another purpose";
    default:
      return fmt::format("is not from an authority in ca.crt ({})",
                         X509_verify_cert_error_string(verdict));
  }
}

}  // namespace

void Connection::Free::operator()(SSL* tls) const { SSL_free(tls); }

Connection::Connection(Socket socket) : shared_(std::make_shared<Shared>(std::move(socket))) {}

void Connection::expires_after(Duration limit) {
  if (socket().is_open()) shared_->timed_out = false;
  shared_->closes = true;
  shared_->timer.expires_after(limit);
  shared_->timer.async_wait([weak = std::weak_ptr(shared_)](const Trouble& cancelled) {
    const auto shared = weak.lock();
    // It may have been set again while this waited for its turn.
    if (cancelled || !shared || shared->timer.expiry() > std::chrono::steady_clock::now()) return;
    shared->timed_out = true;
    Trouble ignored;
    if (shared->closes) {
      shared->socket.close(ignored);
    } else {
      shared->socket.cancel(ignored);
    }
  });
}

void Connection::gives_up_after(Duration limit) {
  expires_after(limit);
  shared_->closes = false;
}

void Connection::close() {
  Trouble ignored;
  socket().close(ignored);
  expires_never();
}

Connection::Trouble Connection::or_timeout(const Trouble& trouble) const {
  return trouble && shared_->timed_out ? asio::error::timed_out : trouble;
}

std::string Connection::explain(const Trouble& trouble) const {
  if (trouble == asio::error::timed_out) return "no reply in time";
  return tls_problem_.empty() ? trouble.message() : tls_problem_;
}

// Waiting first gives other connections their turn, however fast this one's peer sends.
Task<Connection::Trouble> Connection::until_done(const std::function<Try()>& attempt,
                                                 bool waits_first) {
  Try last{.wait = waits_first ? std::optional(Socket::wait_read) : std::nullopt};
  do {
    if (shared_->timed_out) co_return asio::error::timed_out;
    if (last.wait) {
      const auto [trouble] = co_await socket().async_wait(*last.wait, kNoThrow);
      if (trouble) co_return or_timeout(trouble);
    }
    // Its descriptor may be another connection's by now.
    if (!socket().is_open()) co_return or_timeout(asio::error::operation_aborted);
    ERR_clear_error();
    last = attempt();
  } while (last.wait);
  co_return last.trouble;
}

Connection::Try Connection::outcome_of_tls(int result) {
  if (result > 0) return {};
  switch (SSL_get_error(tls_.get(), result)) {
    case SSL_ERROR_WANT_READ:
      return {.wait = Socket::wait_read};
    case SSL_ERROR_WANT_WRITE:
      return {.wait = Socket::wait_write};
    case SSL_ERROR_ZERO_RETURN:
      return {asio::error::eof};
    case SSL_ERROR_SYSCALL:
      return {errno == 0 ? asio::error::eof : trouble_of_errno()};
    default:
      break;
  }
  const long verdict = SSL_get_verify_result(tls_.get());
  if (verdict != X509_V_OK) {
    tls_problem_ = "its certificate " + why_untrusted(verdict);
  } else if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER) {
    tls_problem_ = "it does not speak TLS; give it a credentials_dir, or ask it by http://";
  } else {
    tls_problem_ = "TLS failed: " + security::openssl_error();
  }
  return {asio::error::connection_aborted};
}

Task<Connection::Trouble> Connection::shake_hands() {
  Trouble trouble;
  socket().native_non_blocking(true, trouble);
  if (trouble) co_return trouble;
  if (SSL_set_fd(tls_.get(), socket().native_handle()) != 1) co_return asio::error::no_memory;
  const std::function<Try()> attempt = [&] { return outcome_of_tls(SSL_do_handshake(tls_.get())); };
  trouble = co_await until_done(attempt, false);
  if (!trouble) forget_key_shares(tls_.get());
  co_return trouble;
}

Task<Connection::Trouble> Connection::accept_tls(
    const std::function<security::TlsContext()>& context) {
  char first = 0;
  const std::function<Try()> peek = [&]() -> Try {
    if (::recv(socket().native_handle(), &first, 1, MSG_PEEK | MSG_DONTWAIT) >= 0) return {};
    return errno == EAGAIN ? Try{.wait = Socket::wait_read} : Try{trouble_of_errno()};
  };
  const Trouble trouble = co_await until_done(peek, true);
  if (trouble || first != kHandshakeRecord) co_return trouble;
  // After a restart a whole fleet is in the queue. Shaking hands with those that have tired of it
  // would keep the rest waiting until they tire too.
  if (has_hung_up(socket().native_handle())) co_return asio::error::eof;
  tls_.reset(SSL_new(context().get()));
  if (!tls_) co_return asio::error::no_memory;
  SSL_set_accept_state(tls_.get());
  co_return co_await shake_hands();
}

Task<Connection::Trouble> Connection::connect_tls(const security::TlsContext& context,
                                                  const std::string& host) {
  tls_.reset(SSL_new(context.get()));
  if (!tls_ || SSL_set1_host(tls_.get(), host.c_str()) != 1) co_return asio::error::no_memory;
  if (!IpAddress::parse(host)) SSL_set_tlsext_host_name(tls_.get(), host.c_str());
  SSL_set_connect_state(tls_.get());
  co_return co_await shake_hands();
}

std::optional<Result<security::Certificate>> Connection::client_certificate() const {
  X509* shown = tls_ ? SSL_get1_peer_certificate(tls_.get()) : nullptr;
  if (shown == nullptr) return std::nullopt;
  const security::Certificate certificate(shown);
  const long verdict = SSL_get_verify_result(tls_.get());
  forget_peer_certificate(tls_.get());
  if (verdict != X509_V_OK) return fail("the certificate {}", why_untrusted(verdict));
  return certificate;
}

Task<Connection::Trouble> Connection::write(std::string_view bytes) {
  const std::function<Try()> attempt = [&]() -> Try {
    size_t sent = 0;
    if (tls_) return outcome_of_tls(SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &sent));
    const ssize_t count =
        ::send(socket().native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) return {trouble_of_errno()};
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
    return bytes.empty() ? Try() : Try{.wait = Socket::wait_write};
  };
  co_return co_await until_done(attempt, false);
}

Connection::Try Connection::receive() {
  std::array<char, 65536> block;
  size_t count = 0;
  Try outcome;
  if (tls_) {
    outcome = outcome_of_tls(SSL_read_ex(tls_.get(), block.data(), block.size(), &count));
  } else if (const ssize_t got =
                 ::recv(socket().native_handle(), block.data(), block.size(), MSG_DONTWAIT);
             got > 0) {
    count = got;
  } else if (got == 0) {
    outcome.trouble = asio::error::eof;
  } else {
    outcome = errno == EAGAIN ? Try{.wait = Socket::wait_read} : Try{trouble_of_errno()};
  }
  unparsed_.append(block.data(), count);
  return outcome;
}

Task<Connection::Trouble> Connection::fill() {
  if (unparsed_.empty()) unparsed_.shrink_to_fit();
  const std::function<Try()> attempt = [&] { return receive(); };
  co_return co_await until_done(attempt, !tls_ || SSL_has_pending(tls_.get()) == 0);
}

Task<Connection::Trouble> Connection::await_input() {
  if (unparsed_.empty()) co_return co_await fill();
  co_return Trouble();
}

template <bool IsRequest>
Task<Connection::Trouble> Connection::read(boost::beast::http::basic_parser<IsRequest>& parser,
                                           bool header_only) {
  using boost::beast::http::error;
  while (!(header_only ? parser.is_header_done() : parser.is_done())) {
    Trouble trouble = error::need_more;
    if (!unparsed_.empty()) unparsed_.erase(0, parser.put(asio::buffer(unparsed_), trouble));
    if (trouble == error::need_more) trouble = co_await fill();
    if (trouble == asio::error::eof && !parser.got_some()) co_return error::end_of_stream;
    if (trouble == asio::error::eof) parser.put_eof(trouble);
    if (trouble) co_return trouble;
  }
  // A request may now wait long for its reply.
  if (!header_only && unparsed_.empty()) unparsed_.shrink_to_fit();
  co_return Trouble();
}

template Task<Connection::Trouble> Connection::read(boost::beast::http::basic_parser<true>&, bool);
template Task<Connection::Trouble> Connection::read(boost::beast::http::basic_parser<false>&, bool);

Task<> Connection::drain() {
  if (tls_ && socket().is_open()) SSL_shutdown(tls_.get());
  tls_.reset();
  Trouble trouble;
  socket().shutdown(Socket::shutdown_send, trouble);
  while (!trouble) {
    unparsed_.clear();
    trouble = co_await fill();
  }
}

}  // namespace fabricscope::http
