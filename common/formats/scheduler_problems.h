#pragma once

#include <string_view>

namespace fabricscope {

// How those of a tick's scheduler problems begin that leave the running jobs known.
inline constexpr std::string_view kMaintenanceProblem = "cannot tell which hosts ";

}  // namespace fabricscope
