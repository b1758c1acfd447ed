#include "tests/load/line.h"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fmt/format.h>

#include "common/base/text.h"
#include "common/http/message.h"

namespace fabricscope::load {
namespace {

using Tcp = asio::ip::tcp;

constexpr Duration kConnectLimit = 5s;
constexpr unsigned kMisdirected = 421;

}  // namespace

std::string Line::move_on(const http::Connection::Trouble& trouble) {
  std::string problem = connection_ ? connection_->explain(connection_->or_timeout(trouble)) : "";
  close();
  current_ = (current_ + 1) % collectors_.size();
  return problem;
}

Task<std::string> Line::open(const std::optional<security::TlsContext>& tls, Duration limit) {
  if (connection_) co_return "";
  const http::Url& url = collectors_[current_];
  const Tcp::endpoint endpoint(asio::ip::make_address(url.host), url.port);
  http::Connection& fresh = connection_.emplace(Tcp::socket(io_));
  http::Connection::Trouble trouble;
  fresh.socket().open(endpoint.protocol(), trouble);
  if (!trouble && source_) fresh.socket().bind({*source_, 0}, trouble);
  if (!trouble) fresh.socket().set_option(Tcp::no_delay(true), trouble);
  fresh.expires_after(kConnectLimit);
  if (!trouble) std::tie(trouble) = co_await fresh.socket().async_connect(endpoint, kNoThrow);
  fresh.expires_after(limit);
  if (!trouble && tls) trouble = co_await fresh.connect_tls(*tls, url.host);
  fresh.expires_never();
  co_return trouble ? move_on(trouble) : "";
}

Task<Answer> Line::post(std::string target, std::string body, std::string_view token,
                        Duration limit) {
  namespace beast = boost::beast;
  if (!connection_) throw std::logic_error("the line is closed");
  http::Connection& used = *connection_;
  body.insert(0,
              fmt::format("POST {0} HTTP/1.1\r\nHost: {1}\r\nContent-Type: {2}\r\nAccept: {2}\r\n"
                          "{3}Content-Length: {4}\r\n\r\n",
                          target, collectors_[current_].authority(), http::kProtobuf,
                          token.empty() ? "" : fmt::format("Authorization: Bearer {}\r\n", token),
                          body.size()));
  used.expires_after(limit);
  http::Connection::Trouble trouble = co_await used.write(body);
  std::string().swap(body);
  beast::http::response_parser<beast::http::string_body> parser;
  if (!trouble) trouble = co_await used.read(parser);
  used.expires_never();
  Answer answer;
  if (trouble) {
    answer.body = move_on(trouble);
    co_return answer;
  }
  answer.status = parser.get().result_int();
  answer.body = std::move(parser.get().body());
  if (const auto seconds = parse_number<uint32_t>(std::string(parser.get()["Retry-After"])))
    answer.retry_after = std::chrono::seconds(*seconds);
  if (answer.status == kMisdirected || (answer.status == 503 && !answer.retry_after)) move_on({});
  if (!parser.get().keep_alive()) close();
  co_return answer;
}

}  // namespace fabricscope::load
