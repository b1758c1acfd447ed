#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "common/base/result.h"
#include "common/fabric/topology.h"

namespace fabricscope {

// Reads fabricscope's own topology format, as YAML or JSON. Errors read "NAME:LINE: cause".
Result<Topology> parse_topology(const std::string& text, std::string_view name);
Result<Topology> load_topology(const std::filesystem::path& path);

}  // namespace fabricscope
