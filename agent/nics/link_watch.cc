#include "agent/nics/link_watch.h"

#include <linux/rtnetlink.h>

#include <boost/asio/generic/raw_protocol.hpp>

#include "common/daemon/event_loop.h"

namespace fabricscope::agent {
namespace {

using Netlink = asio::generic::raw_protocol;

// The messages are not parsed: whatever they say, and if some were lost, the host is read afresh.
Task<> listen(Netlink::socket socket, std::function<void()> on_change) {
  std::array<char, 64> start{};
  for (;;) {
    const auto [error, bytes] = co_await socket.async_receive(asio::buffer(start), kNoThrow);
    on_change();
    if (error) co_await sleep_for(1s);
  }
}

}  // namespace

Result<> watch_links(asio::io_context& io, std::function<void()> on_change) {
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  Netlink::socket socket(io);
  boost::system::error_code error;
  socket.open(Netlink(AF_NETLINK, NETLINK_ROUTE), error);
  if (!error) socket.bind(Netlink::endpoint(&groups, sizeof groups, NETLINK_ROUTE), error);
  if (error) return fail("cannot watch the network interfaces: {}", error.message());
  spawn(io, listen(std::move(socket), std::move(on_change)));
  return {};
}

}  // namespace fabricscope::agent
