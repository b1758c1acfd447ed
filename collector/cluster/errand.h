#pragma once

#include <optional>
#include <stop_token>

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include "collector/store/clickhouse.h"
#include "common/daemon/event_loop.h"

namespace fabricscope::collector {

// A connection to ClickHouse with a thread, so that the loop can wait for it without blocking.
// Declare it after all that its jobs use.
class Errand {
 public:
  using Job = std::function<Result<>(ClickHouse&)>;

  Errand(asio::io_context& io, const ClickHouseSettings& settings, Duration limit)
      : io_(io), server_(settings, limit, stop_.get_token()) {}
  ~Errand() { stop_.request_stop(); }

  // One at a time. `job` must outlive the wait.
  Task<Result<>> run(const Job& job) {
    outcome_.reset();
    asio::post(thread_, [this, &job] {
      asio::post(io_, [this, outcome = job(server_)] {
        outcome_ = outcome;
        done_.notify();
      });
    });
    while (!outcome_) co_await done_.wait(1min);
    co_return outcome_.value_or(Result<>());
  }

  std::stop_token stop_token() const { return stop_.get_token(); }

 private:
  asio::io_context& io_;
  std::stop_source stop_;
  ClickHouse server_;
  std::optional<Result<>> outcome_;
  Signal done_;
  asio::thread_pool thread_{1};  // last, so that it ends before what it uses
};

}  // namespace fabricscope::collector
