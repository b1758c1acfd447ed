#include "common/http/server.h"

#include <sys/resource.h>

#include <deque>
#include <sstream>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http.hpp>
#include <openssl/x509.h>
#include <spdlog/spdlog.h>

#include "common/base/trusted_time.h"
#include "common/http/connection.h"
#include "common/http/crowd.h"

namespace fabricscope::http {
namespace {

namespace beast = boost::beast;
using Tcp = asio::ip::tcp;
using Parser = beast::http::request_parser<beast::http::string_body>;

constexpr auto kLingerLimit = 2s;
// A few seconds of handshakes. At the end of a longer queue, clients would give up as their turn
// came.
constexpr int kBacklog = 1024;
constexpr int kAcceptedInARound = 128;
// Beyond this many at once, connections that are refused are closed without a word.
constexpr size_t kMostRefusals = 32;
// For those, and for the daemon's own files and connections.
constexpr size_t kSpareDescriptors = 128;
// Room for a plan or a routine report, however many bytes others hold.
constexpr size_t kAssuredBytes = 64 << 10;
// A refusal's size, and all that a route with no credentials may be sent.
constexpr size_t kSmallBody = 4 << 10;

struct Route {
  std::string method;
  std::string path;
  Access access;
  Server::Handler handler;
  Server::WaitingHandler waiting_handler;
  Server::Filter filter;

  bool matches(const std::string& asked) const {
    return path.size() > 1 && path.ends_with('/') ? asked.starts_with(path) : asked == path;
  }
};

bool is_protocol_error(const beast::error_code& error) {
  return error.category() == make_error_code(beast::http::error::bad_method).category() &&
         error != beast::http::error::end_of_stream;
}

bool comes_from_this_host(const Tcp::socket& socket) {
  beast::error_code error;
  const asio::ip::address peer = socket.remote_endpoint(error).address();
  if (error) return false;
  const auto address = IpAddress::parse(peer.to_string());
  return (address && address->is_loopback()) || peer == socket.local_endpoint(error).address();
}

// A browser adds its user's password to whatever any page sends, and reaches loopback for any page.
// It says where a request is from, in Sec-Fetch-Site or else in Origin. Other clients send neither.
bool comes_from_another_site(const Parser::value_type& header) {
  if (const auto site = header["Sec-Fetch-Site"]; !site.empty()) return site != "same-origin";
  const std::string origin(header[beast::http::field::origin]);
  const std::string host(header[beast::http::field::host]);
  return !origin.empty() && origin != "http://" + host && origin != "https://" + host;
}

// Any site can make a name of its own lead to loopback, and its pages are then of the same origin.
bool is_a_browser_by_name(const Parser::value_type& header) {
  if (header[beast::http::field::origin].empty() &&
      !header[beast::http::field::user_agent].starts_with("Mozilla/"))
    return false;
  const std::string host(header[beast::http::field::host]);
  const std::string name = host.substr(0, host.find(':'));
  return !host.starts_with('[') && name != "localhost" && !IpAddress::parse(name);
}

std::string to_bytes(Response response, bool keep_alive, bool head_only) {
  beast::http::response<beast::http::string_body> message;
  message.result(response.status);
  if (!response.content_type.empty()) {
    message.set(beast::http::field::content_type, response.content_type);
  }
  message.set("X-Content-Type-Options", "nosniff");
  for (const auto& [name, value] : response.headers) message.set(name, value);
  if (response.status == 401) message.insert(beast::http::field::www_authenticate, "Bearer");
  message.keep_alive(keep_alive);
  message.body() = std::move(response.body);
  if (response.status != 100) message.prepare_payload();
  if (head_only) message.body().clear();
  return (std::ostringstream() << message.base()).str() + message.body();
}

asio::ip::address address_of(const Tcp::socket& socket) {
  beast::error_code ignored;
  return socket.remote_endpoint(ignored).address();
}

size_t descriptors_for_connections() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return std::numeric_limits<size_t>::max();
  return limit.rlim_cur - std::min<size_t>(kSpareDescriptors, limit.rlim_cur / 2);
}

// A connection, and what was learnt of its client as it began.
struct Visit {
  Connection stream;
  Crowd::Member member;
  Shown shown;
  std::optional<security::TlsContext> context;
  bool is_one_too_many = false;
};

// A request that has been read, and how to answer it.
struct Asked {
  Request request;
  const Route* route = nullptr;
  bool keep_alive = false;
  bool head_only = false;
};

// As Key::fingerprint, but from the certificate's own bytes, since OpenSSL 3.0 is slow to encode a
// key and a restart brings every agent at once.
std::string key_fingerprint(const security::Certificate& certificate) {
  unsigned char* bytes = nullptr;
  const int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate.get()), &bytes);
  std::array<unsigned char, 32> digest{};
  EVP_Digest(bytes, std::max(size, 0), digest.data(), nullptr, EVP_sha256(), nullptr);
  OPENSSL_free(bytes);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

Caller caller_with(const security::Certificate& certificate) {
  return {certificate.name(), key_fingerprint(certificate), certificate.not_after()};
}

}  // namespace

struct Server::State {
  const Gate& gate;
  ServerOptions options;
  Tcp::acceptor acceptor;
  std::deque<Route> routes;  // requests under way point to them
  bool is_on_loopback = false;
  Filter filter;
  std::optional<Response> unknown_route;
  std::shared_ptr<Crowd> crowd = std::make_shared<Crowd>();

  void add(Route route) {
    spdlog::debug("serving {} {}", route.method, route.path);
    route.filter = filter;
    routes.push_back(std::move(route));
  }

  Response reject(const char* reason, unsigned status, std::string_view cause) const {
    options.on_rejected(reason);
    return refusal(status, cause);
  }

  Response reject_flood(std::string_view what) const {
    Response response = reject(
        "flooding", 429,
        fmt::format("the server has no room for more {} from this address; try again", what));
    response.headers["Retry-After"] = "1";
    return response;
  }

  Response reject_unreadable(const beast::error_code& error, bool has_header) const {
    if (error == asio::error::timed_out) {
      return reject(
          "slow", 408,
          fmt::format("the {} did not arrive within {:g} s", has_header ? "body" : "header",
                      to_seconds(has_header ? options.limits.transfer : options.limits.header)));
    }
    if (error == beast::http::error::body_limit) {
      return reject("oversized", 413,
                    fmt::format("the body is larger than {} bytes", options.limits.body_bytes));
    }
    if (error == beast::http::error::header_limit) {
      return reject("oversized", 431, "the header is too large");
    }
    return reject("malformed", 400, "not a valid HTTP request: " + error.message());
  }

  // Decides from the header alone, so that a stranger's body is never buffered.
  tl::expected<const Route*, Response> admit(const Parser::value_type& header, Visit& visit,
                                             Request& request) const {
    auto target = Target::parse(header.target());
    if (!target) return tl::unexpected(reject("malformed", 400, "the URL is not valid"));
    request.method = header.method() == beast::http::verb::head ? "GET" : header.method_string();
    request.path = std::move(target->path);
    request.query = std::move(target->query);
    request.content_type = header[beast::http::field::content_type];
    request.accept = header[beast::http::field::accept];
    Response miss =
        unknown_route.value_or(refusal(404, fmt::format("there is no route {}", request.path)));
    for (const Route& route : routes) {
      if (!route.matches(request.path)) continue;
      if (route.method != request.method) {
        miss = refusal(405, fmt::format("{} takes {}", request.path, route.method));
      } else if (request.method != "GET" && comes_from_another_site(header)) {
        return tl::unexpected(reject("unauthorized", 403, "another site's page may not post here"));
      } else if (is_on_loopback && !gate.tls && gate.admin_tokens.empty() &&
                 is_a_browser_by_name(header)) {
        return tl::unexpected(
            reject("unauthorized", 403,
                   "with no credentials, a browser must ask by localhost or an address"));
      } else if (route.access == Access::kLocal) {
        if (comes_from_this_host(visit.stream.socket())) return &route;
        miss = reject("unauthorized", 403,
                      fmt::format("{} takes requests from its own host only", request.path));
      } else {
        visit.shown.authorization = header[beast::http::field::authorization];
        auto caller =
            gate.admit(route.access, request.method != "GET", visit.shown, lenient_time());
        if (caller) request.caller = std::move(*caller);
        if (caller) return &route;
        options.on_rejected("unauthorized");
        return tl::unexpected(std::move(caller.error()));
      }
    }
    return tl::unexpected(std::move(miss));
  }

  Task<Response> dispatch(const Route& route, const Request& request) const {
    try {
      Response response;
      if (route.handler) {
        response = route.handler(request);
      } else {
        response = co_await route.waiting_handler(request);
      }
      if (route.filter) co_await route.filter(response);
      if (response.status == 400) options.on_rejected("malformed");
      if (response.status == 401 || response.status == 403) options.on_rejected("unauthorized");
      co_return response;
    } catch (const std::exception& error) {
      spdlog::error("{} {} failed: {}", route.method, route.path, error.what());
      co_return refusal(500, error.what());
    }
  }

  Task<bool> send(Connection& stream, std::string bytes) const {
    stream.expires_after(options.limits.transfer);
    const beast::error_code error = co_await stream.write(bytes);
    if (error == asio::error::timed_out) options.on_rejected("slow");
    co_return !error;
  }

  // Closing on unread input resets the connection, and the client would never see why.
  Task<> refuse_and_close(Connection& stream, Response response) const {
    co_await send(stream, to_bytes(std::move(response), false, false));
    stream.expires_after(kLingerLimit);
    co_await stream.drain();
  }

  // Returns the refusal, if any.
  std::optional<Response> take_in(Parser& parser, Visit& visit, Pool::Lease& bytes,
                                  Asked& asked) const {
    if (visit.is_one_too_many) return reject_flood("connections");
    auto route = admit(parser.get(), visit, asked.request);
    if (!route) return std::move(route.error());
    asked.route = *route;
    const size_t size =
        parser.chunked() ? options.limits.body_bytes : parser.content_length().value_or(0);
    if (asked.route->access == Access::kOpen && size > kSmallBody)
      return reject("oversized", 413, fmt::format("{} takes no body", asked.request.path));
    if (visit.member.waiting() >= options.limits.waiting_requests) return reject_flood("requests");
    if (!bytes.take(size, options.limits.bytes_in_flight, kAssuredBytes))
      return reject_flood("bytes");
    return std::nullopt;
  }

  // Returns false if the connection is done with. The parser is gone before a long wait begins.
  Task<bool> receive(Visit& visit, Pool::Lease& bytes, Asked& asked) const {
    Connection& stream = visit.stream;
    Parser parser;
    parser.body_limit(options.limits.body_bytes);
    stream.gives_up_after(visit.is_one_too_many ? kLingerLimit : options.limits.header);
    beast::error_code error = co_await stream.read(parser, true);
    // What its certificate was checked against may no longer be trusted. The client will try again.
    if (visit.shown.certified && visit.context != gate.tls) co_return false;
    if (!error) {
      if (auto refused = take_in(parser, visit, bytes, asked)) {
        co_await refuse_and_close(stream, std::move(*refused));
        co_return false;
      }
      if (beast::iequals(parser.get()[beast::http::field::expect], "100-continue")) {
        std::string go_on = to_bytes({.status = 100}, true, false);
        co_await send(stream, std::move(go_on));
      }
      stream.gives_up_after(options.limits.transfer);
      error = co_await stream.read(parser);
    }
    if (is_protocol_error(error) || error == asio::error::timed_out)
      co_await refuse_and_close(stream, reject_unreadable(error, parser.is_header_done()));
    if (error) co_return false;
    stream.expires_never();
    asked.keep_alive = parser.get().keep_alive();
    asked.head_only = parser.get().method() == beast::http::verb::head;
    asked.request.body = std::move(parser.get().body());
    co_return true;
  }

  // Serves one request. Returns whether the connection can take another.
  Task<bool> exchange(Visit& visit) const {
    Pool::Lease bytes = visit.member.bytes();
    Asked asked;
    if (!co_await receive(visit, bytes, asked)) co_return false;
    co_await visit.member.take_turn();
    Response response = co_await dispatch(*asked.route, asked.request);
    std::string().swap(asked.request.body);
    // A short reply may tell of something that has been done, and costs no more than a refusal.
    const size_t size = response.body.size() > kSmallBody ? response.body.size() : 0;
    if (!bytes.take(size, options.limits.bytes_in_flight, kAssuredBytes))
      response = reject_flood("bytes");
    const bool sent = co_await send(
        visit.stream, to_bytes(std::move(response), asked.keep_alive, asked.head_only));
    co_return sent&& asked.keep_alive;
  }

  Task<bool> shake_hands(Visit& visit, Duration limit) const {
    visit.stream.expires_after(limit);
    const std::function<security::TlsContext()> context = [&] {
      return visit.context.emplace(gate.tls.value_or(security::TlsContext()));
    };
    if (const auto error = co_await visit.stream.accept_tls(context)) {
      if (visit.stream.is_tls())
        options.on_rejected(error == asio::error::timed_out ? "slow" : "malformed");
      co_return false;
    }
    visit.shown.over_tls = visit.stream.is_tls();
    if (const auto shown = visit.stream.client_certificate())
      visit.shown.certified = shown->map(caller_with);
    co_return true;
  }

  Task<> serve(Tcp::socket socket) const {
    beast::error_code ignored;
    socket.set_option(Tcp::no_delay(true), ignored);
    const asio::ip::address address = address_of(socket);
    Visit visit{Connection(std::move(socket)), Crowd::Member(crowd, address)};
    Pool::Lease place = visit.member.connection();
    Pool::Lease refusal = visit.member.refusal();
    visit.is_one_too_many =
        !place.take(1, std::min(options.limits.connections, descriptors_for_connections()));
    if (visit.is_one_too_many && !refusal.take(1, kMostRefusals)) {
      options.on_rejected("flooding");
      co_return;
    }
    Duration patience = visit.is_one_too_many ? kLingerLimit : options.limits.transfer;
    if (gate.tls) {
      if (!co_await shake_hands(visit, patience)) co_return;
    }
    for (bool open = true; open; patience = options.limits.idle) {
      visit.stream.expires_after(patience);
      if (co_await visit.stream.await_input()) co_return;
      open = co_await exchange(visit);
    }
  }

  Task<> accept() {
    for (;;) {
      auto [error, socket] = co_await acceptor.async_accept(kNoThrow);
      if (error == asio::error::operation_aborted) co_return;
      if (error) {
        // Out of descriptors, most likely. Retrying at once would spin.
        spdlog::warn("cannot accept a connection: {}", error.message());
        asio::steady_timer pause(acceptor.get_executor(), 1s);
        co_await pause.async_wait(kNoThrow);
      } else {
        asio::co_spawn(acceptor.get_executor(), serve(std::move(socket)), asio::detached);
        accept_those_waiting();
      }
    }
  }

  // A busy loop has long rounds, and with one connection in each no newcomer would be heard.
  void accept_those_waiting() {
    for (int count = 1; count < kAcceptedInARound; ++count) {
      beast::error_code none;
      Tcp::socket socket = acceptor.accept(none);
      if (none) return;
      asio::co_spawn(acceptor.get_executor(), serve(std::move(socket)), asio::detached);
    }
  }
};

Server::Server(asio::io_context& io, const Gate& gate, ServerOptions options)
    : state_(new State{gate, std::move(options), Tcp::acceptor(io), {}}) {}

Server::~Server() = default;

size_t Server::connections() const { return state_->crowd->connections(); }
size_t Server::bytes_in_flight() const { return state_->crowd->bytes(); }

void Server::route(std::string method, std::string path, Handler handler, Access access) {
  state_->add({std::move(method), std::move(path), access, std::move(handler), {}});
}

void Server::route_waiting(std::string method, std::string path, WaitingHandler handler,
                           Access access) {
  state_->add({std::move(method), std::move(path), access, {}, std::move(handler)});
}

void Server::filter_later_routes(Filter filter) { state_->filter = std::move(filter); }

void Server::answer_unknown_routes(std::optional<Response> response) {
  state_->unknown_route = std::move(response);
}

Result<ListenAddress> Server::listen(const ListenAddress& address) {
  state_->is_on_loopback = address.address.is_loopback();
  Tcp::acceptor& acceptor = state_->acceptor;
  const Tcp::endpoint endpoint(asio::ip::make_address(address.address.text()), address.port);
  beast::error_code error;
  acceptor.open(endpoint.protocol(), error);
  if (!error) acceptor.set_option(Tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.non_blocking(true, error);
  if (!error) acceptor.bind(endpoint, error);
  if (!error) acceptor.listen(kBacklog, error);
  if (error) {
    return fail("cannot listen on {}: {}; choose another address with --listen", address.text(),
                error.message());
  }
  asio::co_spawn(acceptor.get_executor(), state_->accept(), asio::detached);
  return ListenAddress{address.address, acceptor.local_endpoint().port()};
}

}  // namespace fabricscope::http
