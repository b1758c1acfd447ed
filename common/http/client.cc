#include "common/http/client.h"

#include <csignal>
#include <sstream>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/connect.hpp>
#include <boost/beast/http.hpp>
#include <google/protobuf/message.h>

#include "common/base/text.h"
#include "common/base/trusted_time.h"
#include "common/http/connection.h"
#include "common/http/rota.h"
#include "common/security/tokens.h"

namespace fabricscope::http {
namespace {

namespace beast = boost::beast;
using Tcp = asio::ip::tcp;
using Outgoing = beast::http::request<beast::http::string_body>;

constexpr Duration kConnectLimit = 5s;
constexpr Duration kIdleCloseShowsIn = 1s;
constexpr size_t kMaxReplyBytes = 1 << 30;
constexpr const char* kRetryAfter = "Retry-After";
constexpr unsigned kMisdirected = 421;
constexpr unsigned kUnavailable = 503;

// One that names a time to come back is shedding load, which must not just move to the next.
bool another_may_serve(const CallError& error) {
  return error.status == 0 || error.status == kMisdirected ||
         (error.status >= 502 && error.status <= 504 && !error.retry_after);
}

CallResult run_call(asio::io_context& io, Task<CallResult> call) {
  CallResult result;
  asio::co_spawn(io, std::move(call), [&](const std::exception_ptr& thrown, CallResult outcome) {
    if (thrown) std::rethrow_exception(thrown);
    result = std::move(outcome);
  });
  // OpenSSL writes with no MSG_NOSIGNAL.
  const auto usual = std::signal(SIGPIPE, SIG_IGN);
  io.run();
  std::signal(SIGPIPE, usual);
  return result;
}

}  // namespace

Result<Peer> Peer::at(Url url, std::span<const security::Certificate> authorities,
                      const std::filesystem::path& token_file) {
  url.tls = url.tls.value_or(!authorities.empty());
  Peer peer{std::move(url)};
  if (!token_file.empty()) {
    const auto token = security::read_token(token_file);
    FABRICSCOPE_TRY(token);
    peer.token = token->secret;
    if (!token->has_expired(lenient_time())) peer.token_until = token->until;
  }
  if (peer.url.tls == true) {
    FABRICSCOPE_TRY(
        security::TlsContext::for_client(authorities).map([&](const auto& it) { peer.tls = it; }));
  }
  return peer;
}

std::string Peer::text() const {
  std::string all = url.text();
  for (const Url& it : others) all += ", " + it.text();
  return all;
}

struct Client::State {
  const Peer& peer;
  Tcp::resolver resolver;
  asio::steady_timer pause{resolver.get_executor()};
  SmoothClock clock;
  Rota rota{peer.others.size() + 1, std::random_device()()};
  size_t connected_to = 0;
  std::optional<Connection> connection;
  std::optional<security::TlsContext> connected_with;
  bool cancelled = false;
  // The server failed while the call waited. A whole fleet's may have, so the caller paces the
  // next.
  bool was_cut = false;
  size_t most_reply_bytes = kMaxReplyBytes;

  const Url& url() const {
    return rota.current() == 0 ? peer.url : peer.others.at(rota.current() - 1);
  }

  Task<beast::error_code> connect(Connection& fresh, Duration limit) {
    const std::string host = url().host;
    const std::string port = std::to_string(url().port);
    connected_to = rota.current();
    const auto [error, endpoints] = co_await resolver.async_resolve(host, port, kNoThrow);
    if (error) co_return error;
    if (cancelled) co_return asio::error::operation_aborted;
    fresh.expires_after(std::min(limit, kConnectLimit));
    const auto connected = co_await asio::async_connect(fresh.socket(), endpoints, kNoThrow);
    if (std::get<0>(connected)) co_return fresh.or_timeout(std::get<0>(connected));
    beast::error_code trouble;
    fresh.socket().set_option(Tcp::no_delay(true), trouble);
    connected_with = peer.tls;
    if (!connected_with) co_return beast::error_code();
    // A collector that has just started has a whole fleet to shake hands with.
    fresh.expires_after(limit);
    co_return co_await fresh.connect_tls(*connected_with, host);
  }

  bool is_connected() {
    return connection && connection->socket().is_open() && connected_with == peer.tls &&
           connected_to == rota.current();
  }

  // Returns the trouble, and puts it in words in the response's body.
  Task<beast::error_code> exchange(const std::string& request, Response& response, Duration limit) {
    const bool is_fresh = !is_connected();
    if (is_fresh || !connection) connection.emplace(Tcp::socket(resolver.get_executor()));
    Connection& used = *connection;
    beast::error_code error;
    if (is_fresh) error = co_await connect(used, limit);
    used.expires_after(limit);
    if (!error) error = co_await used.write(request);
    beast::http::response_parser<beast::http::string_body> parser;
    parser.body_limit(most_reply_bytes);
    if (!error) error = co_await used.read(parser);
    used.expires_never();
    if (error || !parser.get().keep_alive()) used.close();
    response.status = error ? 0 : parser.get().result_int();
    response.content_type = parser.get()[beast::http::field::content_type];
    response.headers[kRetryAfter] = parser.get()[beast::http::field::retry_after];
    response.body = error ? used.explain(error) : std::move(parser.get().body());
    co_return error;
  }

  Task<CallResult> ask(Outgoing& request, Response& response, Duration limit) {
    request.set(beast::http::field::host, url().authority());
    if (!peer.token.empty()) request.set(beast::http::field::authorization, "Bearer " + peer.token);
    request.prepare_payload();
    const std::string bytes = (std::ostringstream() << request.base()).str() + request.body();

    const bool reused = is_connected();
    const Time began = clock.now();
    beast::error_code error = co_await exchange(bytes, response, limit);
    was_cut = error && reused && clock.now() - began > kIdleCloseShowsIn;
    // The server may have closed the connection while it lay idle.
    if (error && reused && !was_cut && !cancelled && error != asio::error::timed_out) {
      error = co_await exchange(bytes, response, limit);
    }
    if (error) co_return tl::unexpected(CallError{0, response.body});
    if (response.status == 200) co_return CallResult();
    CallError refused{response.status, cause_of(response)};
    if (const auto seconds = parse_number<uint16_t>(response.headers[kRetryAfter]))
      refused.retry_after = *seconds * 1s;
    co_return tl::unexpected(std::move(refused));
  }

  Task<CallResult> fetch(Outgoing request, Response& response, Duration limit) {
    cancelled = false;
    rota.begin_call(clock.now());
    CallError all;
    for (size_t left = peer.others.size() + 1; left > 0 && !cancelled; --left) {
      CallResult result = co_await ask(request, response, limit);
      if (result || cancelled || peer.others.empty() || !another_may_serve(result.error()))
        co_return result;
      all.message += fmt::format("{}{}: {}", all.message.empty() ? "" : "; ", url().authority(),
                                 result.error().message);
      if (result.error().status != 0) all.status = kUnavailable;
      rota.move_on(clock.now());
      if (was_cut || (rota.keeps_home() && request.method() == beast::http::verb::post)) break;
      if (left == 1 || result.error().status == kMisdirected) continue;
      pause.expires_after(rota.jitter(limit));
      co_await pause.async_wait(kNoThrow);
    }
    co_return tl::unexpected(std::move(all));
  }

  Task<CallResult> call(Outgoing request, google::protobuf::Message& reply, Duration limit) {
    request.set(beast::http::field::accept, kProtobuf);
    most_reply_bytes = kMaxReplyBytes;
    Response response;
    CallResult result = co_await fetch(std::move(request), response, limit);
    if (result &&
        (response.content_type != kProtobuf || !decode(kProtobuf, response.body, reply))) {
      result = tl::unexpected(CallError{0, "the reply does not come from a fabricscope daemon"});
    }
    co_return result;
  }

  Task<CallResult> call_for_text(Outgoing request, std::string& reply, Duration limit) {
    Response response;
    CallResult result = co_await fetch(std::move(request), response, limit);
    reply = std::move(response.body);
    co_return result;
  }
};

Client::Client(asio::io_context& io, const Peer& peer)
    : state_(new State{peer, Tcp::resolver(io)}) {}

Client::~Client() = default;

Task<CallResult> Client::get(const std::string& target, google::protobuf::Message& reply,
                             Duration limit) {
  return state_->call(Outgoing(beast::http::verb::get, target, 11), reply, limit);
}

Task<CallResult> Client::post(const std::string& target, const google::protobuf::Message& body,
                              google::protobuf::Message& reply, Duration limit) {
  Outgoing request(beast::http::verb::post, target, 11, body.SerializeAsString());
  request.set(beast::http::field::content_type, kProtobuf);
  return state_->call(std::move(request), reply, limit);
}

Task<CallResult> Client::get_text(const std::string& target, std::string& reply, size_t most_bytes,
                                  Duration limit) {
  state_->most_reply_bytes = most_bytes;
  return state_->call_for_text(Outgoing(beast::http::verb::get, target, 11), reply, limit);
}

void Client::keep_home() { state_->rota.keep_home(); }

void Client::cancel() {
  state_->cancelled = true;
  state_->pause.cancel();
  state_->resolver.cancel();
  if (state_->connection) state_->connection->close();
}

CallResult get_now(const Peer& peer, const std::string& target, google::protobuf::Message& reply,
                   Duration limit) {
  asio::io_context io;
  Client client(io, peer);
  return run_call(io, client.get(target, reply, limit));
}

CallResult post_now(const Peer& peer, const std::string& target,
                    const google::protobuf::Message& body, google::protobuf::Message& reply,
                    Duration limit) {
  asio::io_context io;
  Client client(io, peer);
  return run_call(io, client.post(target, body, reply, limit));
}

}  // namespace fabricscope::http
