#pragma once

#include <cstdint>
#include <string>

#include "common/base/result.h"

namespace fabricscope::hooks {

// Why a call did not succeed, and what is known of its effect.
struct Setback {
  enum class Kind : uint8_t {
    kRefused,   // nothing that the call did is in effect
    kHindered,  // this attempt changed nothing, but could not see what an earlier one did
    kBadInput,  // the same, for a mistake in the request, the flags or the config
    kUnsure,    // it may have taken effect, or may succeed later
  };
  Kind kind = Kind::kUnsure;
  std::string message;
};

template <class T = void>
using Step = tl::expected<T, Setback>;

// One sentence for the journal, without its full stop.
using Outcome = Step<std::string>;

template <Setback::Kind kKind>
struct SetbackMaker {
  template <class... Args>
  [[nodiscard]] tl::unexpected<Setback> operator()(fmt::format_string<Args...> format,
                                                   Args&&... args) const {
    return tl::unexpected(Setback{kKind, fmt::format(format, std::forward<Args>(args)...)});
  }
};

inline constexpr SetbackMaker<Setback::Kind::kRefused> refused;
inline constexpr SetbackMaker<Setback::Kind::kHindered> hindered;
inline constexpr SetbackMaker<Setback::Kind::kBadInput> bad_input;
inline constexpr SetbackMaker<Setback::Kind::kUnsure> unsure;

}  // namespace fabricscope::hooks

// Returns the setback of a failed Step from the enclosing function.
#define FABRICSCOPE_STEP(expression)                                               \
  do {                                                                             \
    if (auto&& taken = (expression); !taken) return tl::unexpected(taken.error()); \
  } while (false)
