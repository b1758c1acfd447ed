#pragma once

#include <filesystem>
#include <string>

namespace fabricscope::collector {

struct ClickHouseSettings {
  std::string url;  // of its HTTP interface, with a scheme and no path
  std::string database = "fabricscope";
  std::string user = "default";
  std::filesystem::path password_file;
  std::filesystem::path ca_file;  // in place of the system's authorities
};

}  // namespace fabricscope::collector
