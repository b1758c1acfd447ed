#pragma once

#include <algorithm>
#include <span>
#include <string>

namespace fabricscope::page {

// The part of a long list that a query asks for.
struct Window {
  size_t after = 0;
  size_t limit = 0;

  // Gives `reply` its `next` if there is more.
  template <class List, class Reply>
  auto cut(const List& all, Reply& reply) const {
    const size_t first = std::min(after, all.size());
    const size_t count = std::min(limit, all.size() - first);
    if (first + count < all.size()) reply.set_next(std::to_string(first + count));
    return std::span(all).subspan(first, count);
  }
};

}  // namespace fabricscope::page
