#pragma once

#include <memory>
#include <string>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/basic_parser.hpp>

#include "common/http/async.h"
#include "common/security/tls.h"

struct ssl_st;

namespace fabricscope::http {

// A TCP connection, with TLS or without, for one operation at a time. OpenSSL works on the socket
// itself, since Asio's stream keeps four buffers of 17 kB for each connection, idle or not.
class Connection {
 public:
  using Socket = asio::ip::tcp::socket;
  using Trouble = boost::system::error_code;

  explicit Connection(Socket socket);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  Socket& socket() { return shared_->socket; }
  // Then it is closed, and what is under way fails with `timed_out`.
  void expires_after(Duration limit);
  // The same, but it stays open, so that the peer can be told.
  void gives_up_after(Duration limit);
  void expires_never() { shared_->timer.expires_at(asio::steady_timer::time_point::max()); }
  void close();
  // The trouble of an operation of the caller's own, as those here would give it.
  Trouble or_timeout(const Trouble& trouble) const;
  std::string explain(const Trouble& trouble) const;

  // Begins TLS if the client does, and otherwise leaves the connection plain.
  Task<Trouble> accept_tls(const std::function<security::TlsContext()>& context);
  // The server's certificate must be for `host`.
  Task<Trouble> connect_tls(const security::TlsContext& context, const std::string& host);
  bool is_tls() const { return tls_ != nullptr; }
  // The client's certificate, or why it is not to be trusted. Nothing if it has shown none, or has
  // been asked for before.
  std::optional<Result<security::Certificate>> client_certificate() const;

  // Until there is something to read.
  Task<Trouble> await_input();
  Task<Trouble> write(std::string_view bytes);
  template <bool IsRequest>
  Task<Trouble> read(boost::beast::http::basic_parser<IsRequest>& parser, bool header_only = false);
  // Says that no more will be written, and reads until the other side is done.
  Task<> drain();

 private:
  // With the timer's handler, which may outlive the connection.
  struct Shared {
    explicit Shared(Socket given) : socket(std::move(given)), timer(socket.get_executor()) {}

    Socket socket;
    asio::steady_timer timer;
    bool timed_out = false;
    bool closes = true;  // when the time is up
  };
  // What one try at an operation came to: that it is over, or what to wait for.
  struct Try {
    Trouble trouble;
    std::optional<Socket::wait_type> wait;
  };
  struct Free {
    void operator()(ssl_st* tls) const;
  };

  Task<Trouble> until_done(const std::function<Try()>& attempt, bool waits_first);
  Try outcome_of_tls(int result);
  Try receive();
  Task<Trouble> fill();
  Task<Trouble> shake_hands();

  std::shared_ptr<Shared> shared_;
  std::unique_ptr<ssl_st, Free> tls_;
  std::string unparsed_;
  std::string tls_problem_;
};

}  // namespace fabricscope::http
