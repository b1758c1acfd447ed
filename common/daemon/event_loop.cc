#include "common/daemon/event_loop.h"

#include <boost/asio/co_spawn.hpp>
#include <spdlog/spdlog.h>

namespace fabricscope {
namespace {

constexpr Duration kFirstRetry = 250ms;
constexpr Duration kSlowestRetry = 4s;

}  // namespace

void spawn(asio::io_context& io, Task<> task) {
  asio::co_spawn(io, std::move(task), [](const std::exception_ptr& thrown) {
    if (thrown) std::rethrow_exception(thrown);
  });
}

Task<> sleep_for(Duration duration) {
  asio::steady_timer timer(co_await asio::this_coro::executor, duration);
  co_await timer.async_wait(asio::use_awaitable);
}

Task<> Signal::wait(Duration limit) {
  asio::steady_timer timer(co_await asio::this_coro::executor, limit);
  // A waiter that is still suspended at shutdown outlives the signal, so it shares the list.
  const auto leave = [waiting = waiting_, place = waiting_->insert(waiting_->end(), &timer)](
                         asio::steady_timer* /*timer*/) { waiting->erase(place); };
  const std::unique_ptr<asio::steady_timer, decltype(leave)> membership(&timer, leave);
  co_await timer.async_wait(kNoThrow);
}

void Signal::notify() {
  for (asio::steady_timer* timer : *waiting_) timer->cancel();
}

Duration Retry::failed(const std::string& cause) {
  std::string problem = fmt::format("cannot {}: {}", what_, cause);
  if (problem != problem_) spdlog::warn("{}; retrying", problem);
  problem_ = std::move(problem);
  delay_ = std::clamp(delay_ * 2, kFirstRetry, kSlowestRetry);
  return Duration(std::uniform_int_distribution(delay_.count() / 2, delay_.count())(random_));
}

void Retry::succeeded() {
  if (!problem_.empty()) spdlog::info("can {} now", what_);
  problem_.clear();
  delay_ = {};
}

}  // namespace fabricscope
