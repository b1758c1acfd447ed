#include "agent/doctor/contact.h"

#include <netdb.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "agent/transport/socket.h"

namespace fabricscope::agent::doctor {
namespace {

constexpr std::chrono::seconds kStepLimit = 5s;
// The quickest of these bounds the clock best.
constexpr int kClockSamples = 3;

Result<Descriptor> connect_to(const http::Url& url, Contact& contact) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const std::string port = std::to_string(url.port);
  if (const int error = ::getaddrinfo(url.host.c_str(), port.c_str(), &hints, &first))
    return fail("{}", ::gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> list(first, ::freeaddrinfo);
  contact.stopped_at = Contact::Step::kConnect;
  int error = 0;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    contact.address = address_of(entry->ai_addr);
    Descriptor socket(::socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const timeval limit{.tv_sec = kStepLimit.count()};
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
      ::setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof limit);
    if (socket && ::connect(socket.get(), entry->ai_addr, entry->ai_addrlen) == 0) return socket;
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  return fail("{}", errno_text(error));
}

// A wrong certificate does not end this handshake, so that it can be described. Nothing is sent
// over the connection.
Result<> look_at_certificate(const Descriptor& socket, const security::TlsContext& context,
                             const std::string& host, Contact& contact) {
  contact.stopped_at = Contact::Step::kHandshake;
  const std::unique_ptr<SSL, decltype(&::SSL_free)> tls(SSL_new(context.get()), SSL_free);
  if (!tls || SSL_set_fd(tls.get(), socket.get()) != 1 ||
      SSL_set1_host(tls.get(), host.c_str()) != 1)
    return fail("{}", security::openssl_error());
  if (!IpAddress::parse(host)) SSL_set_tlsext_host_name(tls.get(), host.c_str());
  SSL_set_verify(tls.get(), SSL_VERIFY_NONE, nullptr);
  ERR_clear_error();
  if (SSL_connect(tls.get()) != 1)
    return fail("{}", ERR_peek_error() == 0 ? "no answer" : security::openssl_error());
  X509* shown = SSL_get1_peer_certificate(tls.get());
  if (shown == nullptr) return fail("it shows no certificate");
  contact.certificate.emplace(shown);
  contact.stopped_at = Contact::Step::kTrust;
  contact.verdict = SSL_get_verify_result(tls.get());
  if (contact.verdict != X509_V_OK)
    return fail("{}", X509_verify_cert_error_string(contact.verdict));
  return {};
}

Contact::Reply say_hello(const http::Peer& peer, const std::string& name, int times) {
  Contact::Answer best{.round_trip = Duration::max()};
  for (int sample = 0; sample < times; ++sample) {
    wire::Hello hello;
    const SmoothClock clock;
    const Time asked = clock.now();
    const http::CallResult called =
        http::get_now(peer, "/v1/hello?agent=" + http::percent_encode(name), hello, kStepLimit);
    const Duration took = clock.now() - asked;
    if (!called) return tl::unexpected(called.error());
    if (hello.now_us() <= 0) return tl::unexpected(http::CallError{0, "its reply holds no time"});
    if (took < best.round_trip)
      best = {hello, asked + took / 2 - from_micros(hello.now_us()), took};
  }
  return best;
}

Result<> take_steps(const Config& config, const Result<Credentials>& credentials,
                    const std::optional<security::Identity>& identity, Contact& contact) {
  const http::Url& url = config.daemon.collector;
  auto socket = connect_to(url, contact);
  FABRICSCOPE_TRY(socket);
  contact.stopped_at = Contact::Step::kCredentials;
  FABRICSCOPE_TRY(credentials);
  const http::Peer& peer = credentials->collector;
  if (peer.tls) FABRICSCOPE_TRY(look_at_certificate(*socket, *peer.tls, url.host, contact));
  // A server that takes one connection at a time would wait on this one.
  *socket = Descriptor();
  if (identity) {
    const auto tls = security::TlsContext::for_client(credentials->authorities, identity);
    contact.with_certificate = tls ? say_hello({peer.url, "", *tls}, config.name, kClockSamples)
                                   : tl::unexpected(http::CallError{0, tls.error().message});
  }
  if (!identity || !peer.token.empty())
    contact.with_token =
        say_hello(peer, config.name, contact.answer() != nullptr ? 1 : kClockSamples);
  contact.stopped_at = contact.answer() != nullptr ? Contact::Step::kDone : Contact::Step::kAsk;
  return {};
}

}  // namespace

Contact Contact::make(const Config& config, const Result<Credentials>& credentials,
                      const std::optional<security::Identity>& identity) {
  Contact contact;
  if (const auto taken = take_steps(config, credentials, identity, contact); !taken)
    contact.cause = taken.error().message;
  return contact;
}

const Contact::Answer* Contact::answer() const {
  if (with_certificate && *with_certificate) return &**with_certificate;
  return with_token && *with_token ? &**with_token : nullptr;
}

}  // namespace fabricscope::agent::doctor
