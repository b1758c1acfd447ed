#pragma once

// Asio's awaitable.hpp uses std::exchange without including <utility>.
#include <utility>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace fabricscope {

namespace asio = boost::asio;

template <class T = void>
using Task = asio::awaitable<T>;

// Makes an operation return its error as the first of a tuple.
inline constexpr auto kNoThrow = asio::as_tuple(asio::use_awaitable);

}  // namespace fabricscope
