#include "common/http/server.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <openssl/crypto.h>
#include <spdlog/spdlog.h>

#include "common/base/time.h"

namespace fabricscope::http {
namespace {

namespace beast = boost::beast;
using Tcp = asio::ip::tcp;
using Parser = beast::http::request_parser<beast::http::string_body>;

constexpr auto kIdleLimit = 120s;
constexpr auto kTransferLimit = 30s;
constexpr auto kLingerLimit = 2s;

struct Route {
  std::string method;
  std::string path;
  Access access;
  Server::Handler handler;
  Server::WaitingHandler waiting_handler;

  bool matches(const std::string& asked) const {
    return path.ends_with('/') ? asked.starts_with(path) : asked == path;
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

Task<bool> send(beast::tcp_stream& stream, Response response, bool keep_alive,
                bool head_only = false) {
  beast::http::response<beast::http::string_body> message;
  message.result(response.status);
  if (!response.content_type.empty()) {
    message.set(beast::http::field::content_type, response.content_type);
  }
  if (response.status == 401) message.set(beast::http::field::www_authenticate, "Bearer");
  message.set("X-Content-Type-Options", "nosniff");
  message.keep_alive(keep_alive);
  message.body() = std::move(response.body);
  if (response.status != 100) message.prepare_payload();
  if (head_only) message.body().clear();
  stream.expires_after(kTransferLimit);
  const auto [error, bytes] = co_await beast::http::async_write(stream, message, kNoThrow);
  co_return !error;
}

// Closing on unread input resets the connection, and the client would never see why.
Task<> refuse_and_close(beast::tcp_stream& stream, Response response) {
  co_await send(stream, std::move(response), false);
  beast::error_code error;
  stream.socket().shutdown(Tcp::socket::shutdown_send, error);
  stream.expires_after(kLingerLimit);
  std::vector<char> discarded(65536);
  while (!error) {
    error = std::get<0>(co_await stream.async_read_some(asio::buffer(discarded), kNoThrow));
  }
}

}  // namespace

struct Server::State {
  ServerOptions options;
  Tcp::acceptor acceptor;
  std::vector<Route> routes;

  Response reject(const char* reason, unsigned status, std::string_view cause) const {
    options.on_rejected(reason);
    return refusal(status, cause);
  }

  Response reject_unreadable(const beast::error_code& error) const {
    if (error == beast::http::error::body_limit) {
      return reject("oversized", 413,
                    fmt::format("the body is larger than {} bytes", options.max_body_bytes));
    }
    if (error == beast::http::error::header_limit) {
      return reject("oversized", 431, "the header is too large");
    }
    return reject("malformed", 400, "not a valid HTTP request: " + error.message());
  }

  bool authorized(std::string_view header) const {
    const std::string expected = "Bearer " + options.token;
    return options.token.empty() ||
           (header.size() == expected.size() &&
            CRYPTO_memcmp(header.data(), expected.data(), expected.size()) == 0);
  }

  // Decides from the header alone, so that a stranger's body is never buffered.
  tl::expected<const Route*, Response> admit(const Parser::value_type& header,
                                             const Tcp::socket& socket, Request& request) const {
    auto target = Target::parse(header.target());
    if (!target) return tl::unexpected(reject("malformed", 400, "the URL is not valid"));
    request.method = header.method() == beast::http::verb::head ? "GET" : header.method_string();
    request.path = std::move(target->path);
    request.query = std::move(target->query);
    request.content_type = header[beast::http::field::content_type];
    request.accept = header[beast::http::field::accept];
    Response miss = refusal(404, fmt::format("there is no route {}", request.path));
    for (const Route& route : routes) {
      if (!route.matches(request.path)) continue;
      if (route.method != request.method) {
        miss = refusal(405, fmt::format("{} takes {}", request.path, route.method));
      } else if (route.access == Access::kLocal) {
        if (comes_from_this_host(socket)) return &route;
        miss = reject("unauthorized", 403,
                      fmt::format("{} takes requests from its own host only", request.path));
      } else if (route.access == Access::kOpen ||
                 authorized(header[beast::http::field::authorization])) {
        return &route;
      } else {
        return tl::unexpected(reject("unauthorized", 401, "the token is missing or wrong"));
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
      if (response.status == 400) options.on_rejected("malformed");
      co_return response;
    } catch (const std::exception& error) {
      spdlog::error("{} {} failed: {}", route.method, route.path, error.what());
      co_return refusal(500, error.what());
    }
  }

  // Serves one request. Returns whether the connection can take another.
  Task<bool> exchange(beast::tcp_stream& stream, beast::flat_buffer& buffer) const {
    Parser parser;
    parser.body_limit(options.max_body_bytes);
    stream.expires_after(kIdleLimit);
    beast::error_code error =
        std::get<0>(co_await beast::http::async_read_header(stream, buffer, parser, kNoThrow));
    Request request;
    tl::expected<const Route*, Response> route;
    if (!error) {
      route = admit(parser.get(), stream.socket(), request);
      if (!route) {
        co_await refuse_and_close(stream, std::move(route.error()));
        co_return false;
      }
      if (beast::iequals(parser.get()[beast::http::field::expect], "100-continue")) {
        Response go_on{.status = 100};
        co_await send(stream, std::move(go_on), true);
      }
      stream.expires_after(kTransferLimit);
      error = std::get<0>(co_await beast::http::async_read(stream, buffer, parser, kNoThrow));
    }
    if (error) {
      if (is_protocol_error(error)) co_await refuse_and_close(stream, reject_unreadable(error));
      co_return false;
    }
    const bool keep_alive = parser.get().keep_alive();
    request.body = std::move(parser.get().body());
    Response response = co_await dispatch(**route, request);
    const bool head_only = parser.get().method() == beast::http::verb::head;
    const bool sent = co_await send(stream, std::move(response), keep_alive, head_only);
    co_return sent&& keep_alive;
  }

  Task<> serve(Tcp::socket socket) const {
    beast::error_code ignored;
    socket.set_option(Tcp::no_delay(true), ignored);
    beast::tcp_stream stream(std::move(socket));
    beast::flat_buffer buffer;
    for (bool open = true; open;) open = co_await exchange(stream, buffer);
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
      }
    }
  }
};

Server::Server(asio::io_context& io, ServerOptions options)
    : state_(new State{std::move(options), Tcp::acceptor(io), {}}) {}

Server::~Server() = default;

void Server::route(std::string method, std::string path, Handler handler, Access access) {
  state_->routes.push_back({std::move(method), std::move(path), access, std::move(handler), {}});
}

void Server::route_waiting(std::string method, std::string path, WaitingHandler handler) {
  state_->routes.push_back(
      {std::move(method), std::move(path), Access::kToken, {}, std::move(handler)});
}

Result<ListenAddress> Server::listen(const ListenAddress& address) {
  Tcp::acceptor& acceptor = state_->acceptor;
  const Tcp::endpoint endpoint(asio::ip::make_address(address.address.text()), address.port);
  beast::error_code error;
  acceptor.open(endpoint.protocol(), error);
  if (!error) acceptor.set_option(Tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(endpoint, error);
  if (!error) acceptor.listen(Tcp::acceptor::max_listen_connections, error);
  if (error) {
    return fail("cannot listen on {}: {}; choose another address with --listen", address.text(),
                error.message());
  }
  asio::co_spawn(acceptor.get_executor(), state_->accept(), asio::detached);
  return ListenAddress{address.address, acceptor.local_endpoint().port()};
}

}  // namespace fabricscope::http
