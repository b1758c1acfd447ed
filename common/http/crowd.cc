#include "common/http/crowd.h"

#include <boost/asio/post.hpp>

namespace fabricscope::http {

Crowd::Member::Member(std::shared_ptr<Crowd> crowd, const asio::ip::address& address)
    : crowd_(std::move(crowd)), client_(crowd_->clients_.try_emplace(address).first) {
  ++client_->second.members;
}

Crowd::Member::~Member() {
  if (--client_->second.members == 0) crowd_->clients_.erase(client_);
}

Task<> Crowd::Member::take_turn() {
  Client& client = client_->second;
  const auto executor = co_await asio::this_coro::executor;
  if (std::exchange(client.has_turn, true)) {
    asio::steady_timer called(executor, asio::steady_timer::time_point::max());
    client.line.push_back(&called);
    co_await called.async_wait(kNoThrow);
  } else {
    co_await asio::post(executor, asio::use_awaitable);
  }
  client.has_turn = !client.line.empty();
  if (!client.has_turn) co_return;
  client.line.front()->cancel();
  client.line.pop_front();
}

}  // namespace fabricscope::http
