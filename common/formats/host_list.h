#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.h"

namespace fabricscope {

inline constexpr size_t kMostListedHosts = 131'072;

// The names in a Slurm host list, such as "gpu-[01-04,07],rack[1-2]-n[1-8] login", in order and
// each once. Commas or spaces separate them. A list that is empty or too long is refused.
Result<std::vector<std::string>> expand_host_list(std::string_view list);

// A list that expands to these names, in some order. They must hold none of its punctuation.
std::string compress_host_list(const std::vector<std::string>& names);

}  // namespace fabricscope
