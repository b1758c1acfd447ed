#pragma once

#include <string>
#include <system_error>
#include <utility>

#include <fmt/core.h>
#include <tl/expected.hpp>

namespace fabricscope {

// A failure in words for the operator: the thing, the cause and, where there is one, the remedy.
struct Error {
  std::string message;
};

template <class T = void>
using Result = tl::expected<T, Error>;

template <class... Args>
[[nodiscard]] tl::unexpected<Error> fail(fmt::format_string<Args...> format, Args&&... args) {
  return tl::unexpected(Error{fmt::format(format, std::forward<Args>(args)...)});
}

[[nodiscard]] inline tl::unexpected<Error> fail(Error error) {
  return tl::unexpected(std::move(error));
}

inline std::string errno_text(int code = errno) { return std::generic_category().message(code); }

}  // namespace fabricscope

// Returns the error of a failed Result from the enclosing function.
#define FABRICSCOPE_TRY(expression)                                                     \
  do {                                                                                  \
    if (auto&& tried = (expression); !tried) return ::fabricscope::fail(tried.error()); \
  } while (false)
