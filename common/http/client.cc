#include "common/http/client.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http.hpp>
#include <google/protobuf/message.h>

namespace fabricscope::http {
namespace {

namespace beast = boost::beast;
using Tcp = asio::ip::tcp;
using Outgoing = beast::http::request<beast::http::string_body>;

constexpr Duration kConnectLimit = 5s;
constexpr size_t kMaxReplyBytes = 1 << 30;

CallResult run_call(asio::io_context& io, Task<CallResult> call) {
  CallResult result;
  asio::co_spawn(io, std::move(call), [&](const std::exception_ptr& thrown, CallResult outcome) {
    if (thrown) std::rethrow_exception(thrown);
    result = std::move(outcome);
  });
  io.run();
  return result;
}

}  // namespace

struct Client::State {
  Url url;
  std::string token;
  Tcp::resolver resolver;
  beast::tcp_stream stream;
  bool cancelled = false;
  size_t most_reply_bytes = kMaxReplyBytes;

  Task<beast::error_code> connect(Duration limit) {
    const std::string port = std::to_string(url.port);
    const auto [error, endpoints] = co_await resolver.async_resolve(url.host, port, kNoThrow);
    if (error) co_return error;
    if (cancelled) co_return asio::error::operation_aborted;
    stream.expires_after(std::min(limit, kConnectLimit));
    const auto connected = co_await stream.async_connect(endpoints, kNoThrow);
    beast::error_code ignored;
    stream.socket().set_option(Tcp::no_delay(true), ignored);
    co_return std::get<0>(connected);
  }

  Task<beast::error_code> exchange(const Outgoing& request, Response& response, Duration limit) {
    beast::error_code error;
    if (!stream.socket().is_open()) error = co_await connect(limit);
    stream.expires_after(limit);
    if (!error) error = std::get<0>(co_await beast::http::async_write(stream, request, kNoThrow));
    beast::flat_buffer buffer;
    beast::http::response_parser<beast::http::string_body> parser;
    parser.body_limit(most_reply_bytes);
    if (!error) {
      error = std::get<0>(co_await beast::http::async_read(stream, buffer, parser, kNoThrow));
    }
    if (error || !parser.get().keep_alive()) stream.close();
    if (!error) {
      response.status = parser.get().result_int();
      response.content_type = parser.get()[beast::http::field::content_type];
      response.body = std::move(parser.get().body());
    }
    co_return error;
  }

  Task<CallResult> fetch(Outgoing request, Response& response, Duration limit) {
    request.set(beast::http::field::host, url.authority());
    if (!token.empty()) request.set(beast::http::field::authorization, "Bearer " + token);
    request.prepare_payload();

    cancelled = false;
    const bool reused = stream.socket().is_open();
    beast::error_code error = co_await exchange(request, response, limit);
    // The server may have closed the connection while it lay idle.
    if (error && reused && !cancelled && error != beast::error::timeout) {
      error = co_await exchange(request, response, limit);
    }
    co_return conclude(error, response);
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

  static CallResult conclude(const beast::error_code& error, const Response& response) {
    if (error == beast::error::timeout) return tl::unexpected(CallError{0, "no reply in time"});
    if (error) return tl::unexpected(CallError{0, error.message()});
    if (response.status != 200) {
      return tl::unexpected(CallError{response.status, cause_of(response)});
    }
    return {};
  }
};

Client::Client(asio::io_context& io, Url url, std::string token)
    : state_(
          new State{std::move(url), std::move(token), Tcp::resolver(io), beast::tcp_stream(io)}) {}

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

void Client::cancel() {
  state_->cancelled = true;
  state_->resolver.cancel();
  state_->stream.close();
}

const Url& Client::url() const { return state_->url; }

CallResult get_now(const Url& url, const std::string& token, const std::string& target,
                   google::protobuf::Message& reply, Duration limit) {
  asio::io_context io;
  Client client(io, url, token);
  return run_call(io, client.get(target, reply, limit));
}

CallResult post_now(const Url& url, const std::string& token, const std::string& target,
                    const google::protobuf::Message& body, google::protobuf::Message& reply,
                    Duration limit) {
  asio::io_context io;
  Client client(io, url, token);
  return run_call(io, client.post(target, body, reply, limit));
}

}  // namespace fabricscope::http
