#pragma once

#include <optional>
#include <vector>

#include "common/http/connection.h"
#include "common/http/url.h"

namespace fabricscope::load {

struct Answer {
  unsigned status = 0;  // 0 when none came
  std::string body;
  std::optional<Duration> retry_after;
};

// One kept-alive connection to whichever collector answers. Unlike the daemons' client it chooses
// its source address, so that a collector sees as many clients as there are agents.
class Line {
 public:
  Line(asio::io_context& io, const std::vector<http::Url>& collectors, size_t first,
       std::optional<asio::ip::address_v4> source)
      : io_(io),
        collectors_(collectors),
        current_(first % collectors.size()),
        source_(std::move(source)) {}

  // Does nothing if it is open. Returns what went wrong, if anything.
  Task<std::string> open(const std::optional<security::TlsContext>& tls, Duration limit);
  // Requires that it is open. After no answer or the wrong collector's, it is closed.
  Task<Answer> post(std::string target, std::string body, std::string_view token, Duration limit);
  bool is_open() const { return connection_.has_value(); }
  void close() { connection_.reset(); }

 private:
  std::string move_on(const http::Connection::Trouble& trouble);

  asio::io_context& io_;
  const std::vector<http::Url>& collectors_;
  size_t current_;
  std::optional<asio::ip::address_v4> source_;
  std::optional<http::Connection> connection_;
};

}  // namespace fabricscope::load
